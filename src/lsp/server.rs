//! The loop that answers the client.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use crossbeam_channel::{Receiver, select_biased};
use ls_types::notification::{self, Notification as _};
use ls_types::request::{self, Request as _};
use ls_types::{ClientCapabilities, MessageType, PublishDiagnosticsParams, ShowMessageParams};
use lsp_server::{Connection, ErrorCode, Message, Notification, Request, Response};
use serde_json::json;

use super::columns::Columns;
use super::fields::FieldDocs;
use super::workspace::{FinishedRun, Workspace, name_of};
use super::{actions, findings, hover};
use crate::base::diagnostic::Failure;
use crate::pipeline::flags::Input;

pub struct LanguageServer {
    connection: Connection,
    columns: Columns,
    workspace: Workspace,
    finished: Receiver<FinishedRun>,
    field_docs: FieldDocs,
    /// What the client shows now, so that only a change is sent.
    shown: HashMap<PathBuf, Vec<ls_types::Diagnostic>>,
    /// The last failure that was shown as a message, since it lies in no file.
    announced: Option<String>,
    /// The files that have been opened or edited since their findings were sent.
    edited: BTreeSet<PathBuf>,
    is_shut_down: bool,
}

impl LanguageServer {
    pub fn new(
        connection: Connection,
        client: &ClientCapabilities,
        columns: Columns,
        input: Input,
    ) -> Result<Self, Failure> {
        let watching = client.workspace.as_ref().and_then(|workspace| workspace.did_change_watched_files);
        let is_watched = watching.is_some_and(|watching| watching.dynamic_registration == Some(true));
        let (workspace, finished) = Workspace::new(input, is_watched)?;
        let server = Self {
            connection,
            columns,
            workspace,
            finished,
            field_docs: FieldDocs::default(),
            shown: HashMap::new(),
            announced: None,
            edited: BTreeSet::new(),
            is_shut_down: false,
        };
        if is_watched {
            // A chart or an overlay may read a file of any name.
            let options = json!({ "watchers": [{ "globPattern": "**/*" }] });
            let method = notification::DidChangeWatchedFiles::METHOD;
            let params = json!({ "registrations": [{ "id": "files", "method": method, "registerOptions": options }] });
            server.send(Request::new(0.into(), request::RegisterCapability::METHOD.into(), params));
        }
        Ok(server)
    }

    /// Returns whether the client asked for a shutdown before it left.
    pub fn run(mut self) -> bool {
        loop {
            // Keystrokes that have piled up are judged once.
            if self.connection.receiver.is_empty() {
                self.catch_up();
            }
            select_biased! {
                recv(self.connection.receiver) -> message => match message {
                    Ok(Message::Request(request)) => self.answer(request),
                    Ok(Message::Notification(note)) if note.method != notification::Exit::METHOD => {
                        // The protocol has no way to refuse a notification.
                        let _ = self.take_notification(note);
                    }
                    Ok(Message::Response(_)) => {}
                    Ok(Message::Notification(_)) | Err(_) => return self.is_shut_down,
                },
                recv(self.finished) -> finished => {
                    finished.into_iter().for_each(|finished| self.workspace.adopt(finished));
                    self.show_everything();
                }
                recv(self.workspace.alarm()) -> _ => self.workspace.start_whole_run(),
            }
        }
    }

    fn take_notification(&mut self, Notification { method, params }: Notification) -> Option<()> {
        fn read<N: notification::Notification>(params: serde_json::Value) -> Option<N::Params> {
            serde_json::from_value(params).ok()
        }
        match method.as_str() {
            notification::DidOpenTextDocument::METHOD => {
                let document = read::<notification::DidOpenTextDocument>(params)?.text_document;
                let name = name_of(&document.uri)?;
                self.workspace.open(name.clone(), document.uri, document.version, document.text);
                self.edited.insert(name);
            }
            notification::DidChangeTextDocument::METHOD => {
                let mut change = read::<notification::DidChangeTextDocument>(params)?;
                let (name, text) = (name_of(&change.text_document.uri)?, change.content_changes.pop()?.text);
                self.workspace.edit(name.clone(), change.text_document.uri, change.text_document.version, text);
                self.edited.insert(name);
            }
            notification::DidCloseTextDocument::METHOD => {
                self.workspace.close(&name_of(&read::<notification::DidCloseTextDocument>(params)?.text_document.uri)?);
            }
            notification::DidSaveTextDocument::METHOD | notification::DidChangeConfiguration::METHOD => {
                self.workspace.outdate()
            }
            notification::DidChangeWatchedFiles::METHOD => {
                let changes = read::<notification::DidChangeWatchedFiles>(params)?.changes;
                let mut names = changes.iter().filter_map(|change| name_of(&change.uri));
                if names.any(|name| !name.iter().any(|part| part == ".git")) {
                    self.workspace.outdate();
                }
            }
            _ => {}
        }
        Some(())
    }

    fn answer(&mut self, Request { id, method, params }: Request) {
        fn with<R: request::Request>(
            params: serde_json::Value,
            answer: impl FnOnce(R::Params) -> R::Result,
        ) -> Result<serde_json::Value, (ErrorCode, String)> {
            let answered = serde_json::from_value(params).and_then(|params| serde_json::to_value(answer(params)));
            answered.map_err(|error| (ErrorCode::InvalidParams, error.to_string()))
        }
        self.catch_up();
        let Self { workspace, columns, field_docs, .. } = self;
        let result = match method.as_str() {
            _ if self.is_shut_down => Err((ErrorCode::InvalidRequest, "the server has been shut down".into())),
            request::Shutdown::METHOD => {
                self.is_shut_down = true;
                Ok(serde_json::Value::Null)
            }
            request::HoverRequest::METHOD => with::<request::HoverRequest>(params, |params| {
                hover::at(&params.text_document_position_params, workspace, field_docs, *columns)
            }),
            request::CodeActionRequest::METHOD => {
                with::<request::CodeActionRequest>(params, |params| actions::within(&params, workspace, *columns))
            }
            _ => Err((ErrorCode::MethodNotFound, format!("muster does not answer {method}"))),
        };
        self.send(match result {
            Ok(value) => Response::new_ok(id, value),
            Err((code, message)) => Response::new_err(id, code as i32, message),
        });
    }

    /// An edit that muster can judge by itself always gets an answer, which tells the client that its findings are current.
    fn catch_up(&mut self) {
        for name in std::mem::take(&mut self.edited) {
            if self.workspace.recheck(&name) {
                let found = self.diagnostics(&name);
                self.show(name, found);
            }
        }
    }

    fn show_everything(&mut self) {
        let names: BTreeSet<_> = self.workspace.files().chain(self.shown.keys().map(|name| &**name)).collect();
        let current = names.into_iter().map(|name| (name.to_owned(), self.diagnostics(name)));
        let changed: Vec<_> = current.filter(|(name, found)| self.shown.get(name) != Some(found)).collect();
        changed.into_iter().for_each(|(name, found)| self.show(name, found));

        let unplaced = self.workspace.failure().filter(|failure| failure.location.is_none());
        let text = unplaced.map(|failure| format!("muster: {}; {}", failure.message, failure.help));
        if let Some(message) = text.clone().filter(|text| self.announced.as_ref() != Some(text)) {
            self.notify::<notification::ShowMessage>(ShowMessageParams { typ: MessageType::ERROR, message });
        }
        self.announced = text;
    }

    fn diagnostics(&self, name: &Path) -> Vec<ls_types::Diagnostic> {
        let failure = self.workspace.failure().and_then(|failure| findings::of_failure(failure, name, self.columns));
        let found =
            self.workspace.findings(name).iter().map(|found| findings::of(found, &self.workspace, self.columns));
        failure.into_iter().chain(found).collect()
    }

    fn show(&mut self, name: PathBuf, diagnostics: Vec<ls_types::Diagnostic>) {
        let Some(uri) = self.workspace.uri_of(&name) else { return };
        let version = self.workspace.buffer(&name).map(|buffer| buffer.version);
        if diagnostics.is_empty() && version.is_none() {
            self.shown.remove(&name);
        } else {
            self.shown.insert(name, diagnostics.clone());
        }
        self.notify::<notification::PublishDiagnostics>(PublishDiagnosticsParams { uri, diagnostics, version });
    }

    fn notify<N: notification::Notification>(&self, params: N::Params) {
        self.send(Notification::new(N::METHOD.into(), params));
    }

    fn send(&self, message: impl Into<Message>) {
        // A client that has left closes the input too, which ends the loop.
        let _ = self.connection.sender.send(message.into());
    }
}
