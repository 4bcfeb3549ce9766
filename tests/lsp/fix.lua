-- Waits for one finding in the open file, applies its fix, and saves once the finding has gone.
local function await(count)
  if not vim.wait(40000, function() return #vim.diagnostic.get(0) == count end) then
    vim.cmd('cquit')
  end
end

await(1)
local found = vim.diagnostic.get(0)[1]
print(found.code)
vim.api.nvim_win_set_cursor(0, { found.lnum + 1, found.col })
vim.lsp.buf.code_action({ apply = true })
await(0)
vim.cmd('wq')
