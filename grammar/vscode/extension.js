const { workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

exports.activate = (context) => {
  const server = { command: workspace.getConfiguration("forge").get("path"), args: ["lsp"] };
  const fileEvents = workspace.createFileSystemWatcher("**/*.bfm");
  context.subscriptions.push(fileEvents);
  client = new LanguageClient("forge", "forge", server, {
    documentSelector: ["file", "untitled"].map((scheme) => ({ scheme, language: "bfm" })),
    synchronize: { fileEvents },
  });
  return client.start();
};

exports.deactivate = () => client?.stop();
