//! Delimiters, quotes and decimal marks.

use super::*;

fn read(text: &str, table: &str) -> Result<Dataset, String> {
    try_load(text, &[("d.txt", table)])
}

#[track_caller]
fn assert_like(text: &str, clean: &str, tables: &[&str]) {
    let clean = read(text, clean).unwrap().hash();
    for table in tables {
        assert_eq!(read(text, table).expect(table).hash(), clean, "{table}");
    }
}

#[track_caller]
fn assert_refused(text: &str, words: &str, tables: &[&str]) {
    for table in tables {
        let error = read(text, table).expect_err(table);
        assert!(error.contains(words), "{table}\n{error}");
    }
}

#[test]
fn tables_delimited_by_spaces_read_like_the_clean_one() {
    let tables = [
        "x y\n1.5 -2\n1 3.25",
        "\"x\" \"y\"\n\"1\" 1.5 -2\n\"7\" 1 3.25\n",
        "x y\n1 1.5 -2\n2 1 3.25\n",
        "     x     y\r\n0  1.5 -2.00  \r\n\r\n1  1.0\t3.25\r\n",
        "# x y\n1.500000000000000000e+00 -2.000000000000000000e+00\n1e+00 3.25e+00\n",
        "# x,y\n1.5,-2\n1,3.25\n",
        "# x y\n1 1.5 -2\n2 1 3.25\n",
        "x against y\nid x y\na 1,5 -2\nb 1 3,25\n",
        "\"x\" \"a, b\" \"y\"\n1.5 \"say \\\"hi\\\"  now\" -2\n1 \"two\nlines\" 3.25\n",
        "sep= \nx y\n1.5 -2\n1 3.25\n",
        "Growth of x and y\nx,y\n1.5,-2\n1,3.25\n",
    ];
    assert_like(XY, "x,y\n1.5,-2\n1,3.25", &tables);
    let one = ["\"y\"\n\"1\" 2.5\n\"2\" 3", "y\n1 2.5\n2 3", "# y\n2.5\n3", "# y\ny\n2.5\n3"];
    assert_like("data y: real[N]", "y\n2.5\n3", &one);
    assert_like(GROUPS, "g\nNew York\nBath", &["\"g\"\n\"1\" \"New York\"\n\"2\" \"Bath\""]);
}

#[test]
fn spaces_within_names_and_labels_delimit_nothing() {
    let labels_of = |text, table| labels(&read(text, table).unwrap());
    assert_eq!(labels_of(GROUPS, "g\nNew York\nLos Angeles"), "Los Angeles New York");
    assert_eq!(labels_of(GROUPS, "g\n1 day\n2 days"), "1 day 2 days");
    assert_eq!(labels_of("data g: index(J)[N] from \"g h\"", "g h\na b\nc d"), "a b c d");
    let absent = ["body y\n1\n2", "dose y\tname\n5\tJo Smith", "max y,of x\n1 a,2 b"];
    assert_refused("data y: real[N]", "`y` is not in", &absent);
    assert_refused("data y: real[N]", "between thousands", &["y\n1 200\n2 500"]);
    let ragged = ["g y\nNew York 1\nSan Jose 2", "g y\nBath 1\nNew York 2", "g y\nBath 1\nYork"];
    assert_refused("data g: index(J)[N]\ndata y: real[N]", "between spaces", &ragged);
}

#[test]
fn stray_quotes_that_swallow_rows_are_refused() {
    let from_line_2 = [
        "x,y,note\n1,1,\"late\n2,2,\n3,3,\"sick\n4,4,\n",
        "x,y,note\n1,1,\"late\n2,2,5 ft 2\"\n4,4,\n",
        "x,y,note\n1,1,\"\n2,NA,\"\n",
        "note,x,y\n\"a,1,1\nb,2,2\nc\",3,3\n",
        "note,x,y\n\"a, b,1,1\nb,2,2\nc\",3,3\n",
        "x;note;y\n1;\"a;1\n2,5;b\";2\n",
        "x,y,note\n1,1,\"late, very\n2,2,\"ok\"\n",
        "x y note\n1 1 \"late\n2  2  sick\"\n",
    ];
    assert_refused(XY, "line 2: a stray quote", &from_line_2);
    let in_header = ["x,y,\"note\n1,1,a\n2,2,b\"\n3,3,c\n", "x,y,\"note\n1,1,a\n"];
    assert_refused(XY, "line 1: a stray quote", &in_header);
    let labels = ["g\n\"a\nb\n\"c\n", "g,note\na,\"x\nb,\"y\n", "g,note\na,\"x\nb,y\nc,z\"\n"];
    assert_refused(GROUPS, "line 2: a stray quote", &labels);
}

#[test]
fn cells_of_several_lines_are_read() {
    let tables = [
        "x,y,note\n1,2,\"12 High St\nLeeds, Yorkshire, UK\"\n3,4,\n",
        "note,x,y\n\"one, two, three\nfour\",1,2\n\"a \"\"b\"\"\n\nc\" ,3,4\n",
        "x,note,y\n1,\"a, b\n5, d\",2\n3,,4\n",
        "x,\"Dose\n(mg)\",y\n1,0,2\n3,0,4\n",
    ];
    assert_like(XY, "x,y\n1,2\n3,4", &tables);
    let addresses = read(GROUPS, "g,address\na,\"1 High St\nLeeds, UK\"\nb,\n").unwrap();
    assert_eq!(labels(&addresses), "a b");
}

#[test]
fn any_cell_of_the_file_can_settle_the_decimal_mark() {
    let settled = [
        "x y\n1.234 2",
        "x,y,ids\n1.234,2,a\n",
        "x,y,ids,w\n1.234,2,\"1,5\",0.5\n",
        "x;y;w\n1.234;2;0.5",
        "x;y;w\n1.234;2;1,234.5",
        "x;y;w\n1,234;2;0,5",
        "x;y\n1.2340;2",
    ];
    assert_like(XY, "x,y\n1.234,2", &settled);
    let ambiguous = [
        "x;y\n1.234;2",
        "x;y;day\n1.234;2;31.12.2024",
        "x;y;w\n1.234;2;5.678",
        "x;y;w\n1.234;2;0,5",
        "x;y;v;w\n1.234;2;0.5;0,5",
        "x\ty\tw\n1.234\t2\t1.234,5",
        "x,y,w\n1.234,2,\"0,5\"",
        "x\ty\n1.234\t2",
        "x|y\n1.234|2",
        "x;y;month\n1.234;2;01.2020\n950;3;02.2020",
        "x y\n1.234 2\n950 3",
        "x;y;w\n1,234;2;0.5",
    ];
    assert_refused(XY, "234` is ambiguous", &ambiguous);
    assert_eq!(reals(&read(XY, "x,y\n1.234,2\n950,3").unwrap(), 0), [1.234, 950.0]);
}

#[test]
fn a_repeated_header_is_not_a_row_of_labels() {
    assert_refused(GROUPS, "line 3: the header is repeated", &["g,y\na,1\ng,y\nb,2"]);
}
