//! `forge lsp` as a process, over its real protocol.

use serde_json::{Value, json};

use crate::client::{Client, end_of, range};

const MODEL: &str = "\
data g: index(J)[N]
data y: real[N]
# The spread
# of the noise.
param σ ~ exponential(1)
param a: real[J] ~ normal(0, 1)
fn twice(v) { 2 * v }
let mu = twice(a)[g] + twice(σ)
y ~ normal(mu, σ)
";

fn codes(diagnostics: &[Value]) -> Vec<&str> {
    diagnostics.iter().map(|found| found["code"].as_str().unwrap()).collect()
}

#[test]
fn a_session_starts_and_ends_as_the_protocol_says() {
    let mut client = Client::spawn();
    assert_eq!(client.request("shutdown", Value::Null)["error"]["code"], -32002);
    let introduction = client.request("initialize", json!({"capabilities": {}}));
    assert_eq!(introduction["result"]["capabilities"]["hoverProvider"], true);
    assert_eq!(client.request("shutdown", Value::Null).get("result"), Some(&Value::Null));
    assert_eq!(client.request("textDocument/hover", Value::Null)["error"]["code"], -32600);
    client.notify("exit", Value::Null);
    assert_eq!(client.exit_status(), Some(0));
    assert_eq!(Client::start().exit_status(), Some(1));
}

#[test]
fn diagnostics_follow_the_typing_in_utf_16_units() {
    let mut client = Client::start();
    client.open("m.bfm", "param 𝜇 ~ normal(0, 1)\r\noutput año = 𝜇 + 𝜇x # 😀\r\n");
    let published = client.receive();
    let found = &published["params"]["diagnostics"][0];
    assert_eq!((&found["code"], &found["severity"]), (&json!("name::unknown"), &json!(1)));
    assert_eq!(range(found), [1, 18, 1, 21]);
    let last_letter =
        json!({"start": {"line": 1, "character": 20}, "end": {"line": 1, "character": 21}});
    client.change("m.bfm", json!({"range": last_letter, "text": ""}));
    assert_eq!(client.diagnostics("m.bfm"), [] as [Value; 0]);
    client.change("m.bfm", json!({"text": "let a = (1\nlet b = c\n"}));
    assert_eq!(codes(&client.diagnostics("m.bfm")), ["syntax::bracket", "name::unknown"]);
    client.notify("textDocument/didClose", json!({"textDocument": {"uri": client.uri("m.bfm")}}));
    assert_eq!(client.diagnostics("m.bfm"), [] as [Value; 0]);
}

#[test]
fn use_sees_unsaved_buffers_before_the_disk() {
    let mut client = Client::start();
    std::fs::write(client.path("other.bfm"), "fn g(x) { x }").unwrap();
    std::fs::write(client.path("lib.bfm"), "use \"deep.bfm\"").unwrap();
    std::fs::write(client.path("deep.bfm"), "\nfn f(x) { x }").unwrap();
    let text = "use \"other.bfm\"\nuse \"./lib.bfm\"\noutput z = ‸f(1)";
    let place = client.ask_in("definition", text);
    assert_eq!((&place["uri"], range(&place)), (&json!(client.uri("deep.bfm")), [1, 3, 1, 4]));
    assert_eq!(client.ask("definition", (1, 8))["uri"], client.uri("lib.bfm"));
    assert_eq!(client.diagnostics("m.bfm"), [] as [Value; 0]);

    client.open("deep.bfm", "fn f(x) { w }");
    let [found] = &client.diagnostics("m.bfm")[..] else { panic!() };
    let cause = &found["relatedInformation"][0]["location"];
    assert_eq!(range(found), [1, 4, 1, 15]);
    assert_eq!((&cause["uri"], range(cause)), (&json!(client.uri("deep.bfm")), [0, 10, 0, 11]));

    client
        .notify("textDocument/didClose", json!({"textDocument": {"uri": client.uri("deep.bfm")}}));
    assert_eq!(client.diagnostics("m.bfm"), [] as [Value; 0]);
}

#[test]
fn a_shard_rejection_is_a_hint() {
    let mut client = Client::start();
    let text = "data y: real[N]\nparam a ~ normal(0, 1)\ny ~ normal(cumsum(a * ‸y), 1)";
    assert!(client.ask_in("hover", text).to_string().contains("not safe to shard"));
    let [hint] = &client.diagnostics("m.bfm")[..] else { panic!() };
    assert!(hint["code"].as_str().unwrap().starts_with("shard::"), "{hint}");
    assert!(hint["message"].as_str().unwrap().contains("`--shard on`"), "{hint}");
    assert_eq!((&hint["severity"], range(hint)[0]), (&json!(4), 2));
}

#[test]
fn hover_gives_shapes_placements_and_documentation() {
    let mut client = Client::start();
    let mut listing = String::new();
    let marks = [
        "‸y ~",
        "mu, σ‸",
        "(‸mu,",
        "[‸g]",
        "twice(‸a)",
        "y: real[‸N",
        "* ‸v",
        "+ tw‸ice",
        "y ~ ‸normal",
    ];
    let whole = marks.map(|mark| MODEL.replace(&mark.replace('‸', ""), mark));
    let half_written = [format!("{MODEL}output z = sqrt(m‸u +"), format!("{MODEL}output z = s‸d(")];
    for text in whole.iter().chain(&half_written) {
        let hover = client.ask_in("hover", text);
        listing += &format!("{}\n\n---\n", hover["contents"]["value"].as_str().expect(text));
    }
    insta::assert_snapshot!(listing);
    client.open("m.bfm", MODEL);
    assert_eq!(client.diagnostics("m.bfm"), [] as [Value; 0]);
    client.change("m.bfm", json!({"text": format!("{MODEL}output z = (mu")}));
    assert!(client.ask("hover", (9, 12)).to_string().contains("It is sharded"));
    assert_eq!(range(&client.ask_in("hover", "let 𝜇 = 1\nlet 𝜈 = ‸𝜇")), [1, 9, 1, 11]);
    for text in ["let a = 1 # ‸a", "let mu = 1\nparam b ~ normal(‸mu = 0, 1)", "let b = ‸beta"]
    {
        assert_eq!(client.ask_in("hover", text), Value::Null, "{text}");
    }
}

#[test]
fn walkers_and_exported_functions_are_understood() {
    let mut client = Client::start();
    let walkers = "walker r: real[2, 3] ~ normal(0, 1)\nparam a = 1\n\
                   wavefunction -a * norm(‸r)\npotential sum(r^2)";
    let export = "export fn energy(x: real[A, 3]) {\n  let d = distances(x)\n  sum(‸d)\n}";
    for (text, fact) in [(walkers, "`r: real[2, 3]` is a walker"), (export, "`d: real[A, A]`")] {
        let hover = client.ask_in("hover", text).to_string();
        assert!(hover.contains(fact), "{hover}");
        assert_eq!(client.diagnostics("m.bfm"), [] as [Value; 0]);
    }
}

#[test]
fn definitions_follow_scopes_and_namespaces() {
    let mut client = Client::start();
    // `»` marks where the name at `‸` is declared.
    for text in [
        "let »a = 1\nfor i in 1:2 {\n  let a = ‸a\n}",
        "let a = 1\nfor i in 1:2 {\n  let »a = 2\n  target += ‸a\n}",
        "let »a = 1\nfor i in 1:2 {\n  let a = 2\n}\ntarget += ‸a",
        "let i = 1\nlet b = [‸i for »i in 1:3]",
        "let »i = 1\nlet b = scan t in 1:3 from (i, j) = (‸i, 0) { (j, i) }",
        "let i = 1\nlet b = scan t in 1:3 from (j, »i) = (i, 0) { (j, ‸i) }",
        "let f = 1\nfn »f(x) { x }\nlet y = ‸f(f)",
        "let »f = 1\nfn f(x) { x }\nlet y = f(‸f)",
        "fn »f(t, y) { y }\nlet y = ode(‸f, ",
        "dist »normal(x | a) { x }\nfn normal(x) { x }\n1 ~ ‸normal(",
        "dist d(x | a, »b: real[K]) { x } draw { ‸b }",
        "fn f(x) {\n  let »y = x\n  y\n} derivative { ‸y }",
        "export fn e(x: real[»A, 3]) { sum([x[i, 1] for i in 1:‸A]) }",
        "data g: index(»J)[N]\ndata w: real[J]\nparam a: real[‸J",
        "walker »r: real[2, 3] ~ normal(0, 1)\nwavefunction -norm(‸r",
        "let (a, »é) = (1, 2)\nfor i in 1:3 {\n  target += é‸",
    ] {
        let (line, character) = end_of(&text.split('»').next().unwrap().replace('‸', ""));
        let place = client.ask_in("definition", &text.replace('»', ""));
        assert!(place.is_object(), "{text}");
        assert_eq!(range(&place)[..2], [line as u64, character as u64], "{text}");
    }
}

#[test]
fn completion_offers_what_can_stand_there() {
    let mut client = Client::start();
    for (rest, offered, withheld) in [
        ("‸", "param mu twice", "normal v real"),
        ("y ~ ‸", "normal truncated", "mu exp param"),
        ("y ~ stu‸(", "student_t", "sum"),
        ("y ~ normal(‸", "σ N twice exp pi", "param v _log"),
        ("y ~ normal(mu, ‸", "σ", "param"),
        ("param b: ‸", "real simplex", "mu"),
        ("fn f(x: ‸) { x }", "real", "mu"),
        ("fn f(x) {\n  let u = x\n  ‸", "x u mu", "f"),
        ("for i in 1:N {\n  y[‸\nlet late = 1", "i", "late"),
        ("let ‸", "", "mu"),
        ("# a ‸", "", "mu param"),
        ("use \"a‸.bfm\"", "", "mu"),
    ] {
        let items = client.ask_in("completion", &format!("{MODEL}{rest}"));
        let has = |label| items.as_array().unwrap().iter().any(|item| item["label"] == label);
        assert!(offered.split_whitespace().all(has), "{rest}");
        assert!(!withheld.split_whitespace().any(has), "{rest}");
    }
}

#[test]
fn a_call_shows_its_signature_and_the_argument_under_way() {
    let mut client = Client::start();
    for (rest, label, active) in [
        ("y ~ gamma(exp(1), ‸", "gamma(shape: positive, rate: positive)", 1),
        ("y ~ normal(sigma = [1, ‸2], mu = 0)", "normal(mu: finite, sigma: positive)", 1),
        ("y ~ normal(twice(‸), 1)", "twice(v)", 0),
    ] {
        let help = client.ask_in("signatureHelp", &format!("{MODEL}{rest}"));
        assert_eq!(
            (&help["signatures"][0]["label"], &help["activeParameter"]),
            (&json!(label), &json!(active))
        );
    }
}

#[test]
fn formatting_replaces_the_text_unless_it_is_broken() {
    let mut client = Client::start();
    let edits = client.ask_in("formatting", "let a=1\nlet 𝜇=a");
    assert_eq!(
        (range(&edits[0]), &edits[0]["newText"]),
        ([0, 0, 1, 8], &json!("let a = 1\nlet 𝜇 = a\n"))
    );
    assert_eq!(client.ask_in("formatting", MODEL), json!([]));
    assert_eq!(client.ask_in("formatting", "let a=(1"), Value::Null);
}

#[test]
fn every_stage_of_typing_gets_answers() {
    let mut client = Client::start();
    let text = "use \"é\"\ndata g: index(J)[N]\ndist d(x: real[K] | a) { x } draw { [a for i in 1:2] }\n\
                let (p, 𝜇) = scan t in 1:N from (u, v) = (0, .5) { (v, u) } # 😀\r\nfor i in 1:J { g ~ d(a = 1) }";
    for (at, _) in text.char_indices() {
        for typed in [&text[..at], &text[at..]] {
            client.open("m.bfm", typed);
            for method in ["hover", "completion", "definition", "signatureHelp", "formatting"] {
                client.ask(method, if typed.len() == at { end_of(typed) } else { (0, 1) });
            }
            assert!(client.ask("completion", (99, 99)).is_array(), "{typed}");
        }
    }
}

#[test]
fn bad_messages_do_not_end_the_session() {
    let mut client = Client::start();
    client.open("m.bfm", MODEL);
    for body in [&b"{"[..], b"[]", b"\xff\xfe", b"", br#"{"method": "x", "params": "\ud800"}"#] {
        client.send(body);
    }
    client.notify("textDocument/didOpen", json!({"textDocument": 3}));
    client.change("never-opened.bfm", json!({"text": "x"}));
    assert_eq!(client.request("textDocument/hover", json!([1]))["error"]["code"], -32602);
    assert_eq!(client.request("no/such", Value::Null)["error"]["code"], -32601);
    client.open("deep.bfm", &format!("let a = {}", "(".repeat(20_000)));
    client.open("self.bfm", "use \"self.bfm\"\nuse \".\"\n\0");
    assert_eq!(codes(&client.diagnostics("self.bfm"))[..2], ["use::cycle", "use::unreadable"]);
    assert_eq!(client.diagnostics("deep.bfm").len(), 1);
    assert!(client.ask("hover", (8, 0)).is_object());
}

#[test]
fn a_file_is_answered_for_under_the_editors_own_uri() {
    let mut client = Client::start();
    for folder in ["[old]", "%5Bnew%5d", "a b|c^{d}", "100%", "ñ#1?", "x+y,z@(2)"] {
        let on_disk = client.path(&folder.replace("%5B", "[").replace("%5d", "]"));
        std::fs::create_dir(&on_disk).unwrap();
        std::fs::write(on_disk.join("lib.bfm"), "fn one() { 1 }").unwrap();
        let name = format!("{folder}/m.bfm");
        client.open(&name, "use \"lib.bfm\"\nlet a = one()\noutput b = a + nope\n");
        assert_eq!(codes(&client.diagnostics(&name)), ["name::unknown"], "{folder}");
        let place = json!({
            "textDocument": {"uri": client.uri(&name)},
            "position": {"line": 2, "character": 11},
        });
        let found = client.request("textDocument/definition", place);
        assert_eq!(found["result"]["uri"], client.uri(&name));
    }
}

#[test]
fn the_names_of_a_block_are_known_within_it() {
    let mut client = Client::start();
    let within = "let d = 1\noutput a = sum([{\n  let d = i\n  ‸d\n} for i in 1:3]) + d";
    assert_eq!(range(&client.ask_in("definition", within)), [2, 6, 2, 7]);
    let after = within.replace('‸', "").replace("+ d", "+ ‸d");
    assert_eq!(range(&client.ask_in("definition", &after)), [0, 4, 0, 5]);
    let header = "output a = scan t in 1:{ 3 } from s = { 0 } { ‸s }";
    assert_eq!(range(&client.ask_in("definition", header)), [0, 34, 0, 35]);
}
