//! The language server: findings as one types, fixes as code actions, and hover.

mod actions;
mod columns;
mod fields;
mod findings;
mod hover;
mod server;
mod workspace;

use ls_types::{
    CodeActionKind, CodeActionOptions, InitializeParams, InitializeResult, ServerCapabilities, ServerInfo,
    TextDocumentSyncKind, TextDocumentSyncOptions, Uri,
};
use lsp_server::Connection;

use self::columns::Columns;
use self::server::LanguageServer;
use crate::base::diagnostic::Failure;
use crate::base::source::io_cause;
use crate::pipeline::flags::Input;

/// Serves one client on the standard streams. Returns whether it asked for a shutdown before it left.
pub fn serve(input: Input) -> Result<bool, Failure> {
    let (connection, threads) = Connection::stdio();
    let (id, params) = connection.initialize_start().map_err(broken)?;
    let client: InitializeParams = serde_json::from_value(params).map_err(broken)?;
    if let Some(root) = root_of(&client).and_then(Uri::to_file_path) {
        std::env::set_current_dir(&root).map_err(|error| {
            Failure::new(format!("cannot enter {}: {}", root.display(), io_cause(&error)), "open a folder that exists")
        })?;
    }
    let columns = Columns::asked_by(&client.capabilities);
    connection.initialize_finish(id, serde_json::to_value(introduction(columns)).map_err(broken)?).map_err(broken)?;
    let was_shut_down = LanguageServer::new(connection, &client.capabilities, columns, input)?.run();
    threads.join().map_err(broken)?;
    Ok(was_shut_down)
}

fn root_of(client: &InitializeParams) -> Option<&Uri> {
    #[expect(deprecated, reason = "a client that knows no workspace folders sends only this")]
    let single = client.root_uri.as_ref();
    client.workspace_folders.iter().flatten().map(|folder| &folder.uri).next().or(single)
}

fn introduction(columns: Columns) -> InitializeResult {
    let sync = TextDocumentSyncOptions {
        open_close: Some(true),
        change: Some(TextDocumentSyncKind::FULL),
        save: Some(true.into()),
        ..Default::default()
    };
    let actions = CodeActionOptions { code_action_kinds: Some(vec![CodeActionKind::QUICKFIX]), ..Default::default() };
    InitializeResult {
        capabilities: ServerCapabilities {
            position_encoding: Some(columns.name()),
            text_document_sync: Some(sync.into()),
            hover_provider: Some(true.into()),
            code_action_provider: Some(actions.into()),
            ..Default::default()
        },
        server_info: Some(ServerInfo { name: "muster".into(), version: Some(env!("CARGO_PKG_VERSION").into()) }),
        ..Default::default()
    }
}

fn broken(error: impl std::fmt::Display) -> Failure {
    Failure::new(
        format!("cannot talk to the editor: {error}"),
        "`muster lsp` is for an editor to start; in a terminal, run `muster check`",
    )
}
