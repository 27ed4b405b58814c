//! `forge report`.

use serde_json::json;

use super::Project;

const GROUPS: &str = "data g: index(G)[N]\ndata y: real[N]\nparam a: real[G] ~ normal(0, 5)\n\
                      y ~ normal(a[g], 1)\n";

fn page(project: &Project, run: &str, flags: &str) -> String {
    project.expect(0, &format!("forge run model.bfm --seed 1 --out fit --force {run}"));
    assert_eq!(project.expect(0, &format!("forge report fit {flags}")).0, "fit/report.html\n");
    project.read("fit/report.html")
}

fn figures(page: &str, kind: &str) -> usize {
    page.matches(&format!("aria-label=\"{kind}\"")).count()
}

#[test]
fn a_sound_fit_has_every_section_and_labels_stay_text() {
    let project = Project::new(&format!("# </pre><script>\n{GROUPS}"));
    let labels = ["<script>alert(1)</script>", "\" onload=\"x", "</svg>&amp;{{ 7 * 191 }}"];
    project.write("data.json", &json!({ "g": labels, "y": [0.5, -1, 2] }).to_string());
    let page = page(&project, "--data data.json", "");
    assert!(page.contains("The sampling looks sound") && page.contains("Safe to shard"));
    for kind in ["density plot", "trace plot", "rank plot"] {
        assert_eq!(figures(&page, kind), 3);
    }
    let others = ["interval plot", "divergence plot", "predictive check"];
    assert_eq!(others.map(|kind| figures(&page, kind)), [1, 2, 1]);

    assert!(page.contains("a[&lt;script&gt;alert(1)") && page.contains("&amp;amp;{{ 7 * 191 }}"));
    assert_eq!(page.matches("<svg").count(), page.matches("</svg>").count());
    for outside in ["<script", "\" onload", "src=", "url(", "http:", "https:", "NaN"] {
        assert!(!page.contains(outside), "{outside}");
    }
}

#[test]
fn a_funnel_is_condemned_and_its_divergences_are_shown_along_its_scale() {
    let project = Project::new(
        "param z: real[5] ~ normal(0, 1)\nparam tau ~ lognormal(0, 3)\nparam x: real[8] ~ normal(0, tau)\n",
    );
    let page = page(&project, "--metric stan", "--plot tau");
    assert!(page.contains("Do not rely on this fit") && page.contains("diverged: part of"));
    assert_eq!(page.matches("rotate(-90)\">log(tau)<").count(), 3);
    assert_eq!(
        (page.matches("<path class=\"divergent\"").count(), figures(&page, "trace plot")),
        (3, 1)
    );
}

#[test]
fn a_misfit_is_named_and_lost_data_costs_only_that_check() {
    let project =
        Project::new("data y: int[N]\nparam rate ~ exponential(0.1)\ny ~ poisson(rate)\n");
    project.write("data.json", &json!({ "y": ([0, 0, 0, 20].repeat(10)) }).to_string());
    assert!(
        page(&project, "--data data.json", "").contains("does not reproduce some features of y")
    );

    let (_, warning) = project.expect(0, "rm data.json; forge report fit --out page.html");
    assert!(warning.contains("no predictive check"), "{warning}");
    let page = project.read("page.html");
    assert_eq!(["predictive check", "trace plot"].map(|kind| figures(&page, kind)), [0, 1]);
    assert!(project.expect(1, "forge report fit --out page.html").1.contains("exists"));
}

#[test]
fn five_thousand_parameters_make_a_small_page_that_has_them_all() {
    let project = Project::new("param s ~ normal(0, 1)\nparam z: real[5000] ~ normal(0, 1)\n");
    let page = page(&project, "--chains 2 --warmup 20 --draws 20 --max-depth 3", "");
    assert!(page.len() < 1_500_000 && page.matches("<svg").count() < 50, "{}", page.len());
    assert!(page.contains("<th>z[5000]<") && page.contains("<b>s</b>"));
}

#[test]
fn constants_infinities_and_a_single_draw_are_drawn_without_fault() {
    let project = Project::new(
        "param a ~ cauchy(0, 1)\noutput same = 3\noutput wild = exp(1000 * a)\noutput none = log(-1 - a * a)\n",
    );
    for run in ["--chains 1 --draws 1", "--chains 9 --draws 30"] {
        let page = page(&project, run, "--plot a,same,wild,none");
        assert!(figures(&page, "trace plot") == 4 && !page.contains("looks sound"));
        assert!(
            page.split(" d=\"")
                .skip(1)
                .all(|path| !path[..path.find('"').unwrap()].contains(['N', 'i']))
        );
    }
    project.expect(75, "forge run model.bfm --out fit --force --stop-after 5");
    assert!(!project.has("fit/report.html"));
    assert!(project.expect(1, "forge report fit").1.contains("no draws yet"));
}
