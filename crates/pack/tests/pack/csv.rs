//! Reading and writing CSV.

use tenure_pack::csv::{Table, write_problem};
use tenure_pack::{Buffer, Options, pack};

/// The packed file, or the error's message.
fn packed(text: &str) -> String {
    let table = match Table::read(text) {
        Ok(table) => table,
        Err(error) => return error.to_string(),
    };
    let mut output = Vec::new();
    match pack(table.problem(), &Options::default()) {
        Ok(solution) => table.write(&solution, &mut output).unwrap(),
        Err(error) => return error.describe(|buffer| table.name(buffer)),
    }
    String::from_utf8(output).unwrap()
}

#[test]
fn files_as_spreadsheets_save_them_give_the_same_result() {
    for text in [
        "id,lower,upper,size\na,0,2,64\nb,1,3,32",
        "\u{feff}id,lower,upper,size\r\na,0,2,64\r\nb,1,3,32\r\n",
        "id,lower,upper,size\ra,0,2,64\rb,1,3,32\r",
        "sep=;\nid;lower;upper;size\na;0;2;64\nb;1;3;32\n",
        "ID\tLower\tUPPER\tSize\na\t0\t2\t64\nb\t1\t3\t32\n",
        "id , lower, \"upper\", size\n a , 0, \"2\", 64\n\"b\",\"1\",\"3\",\"32\"\n",
        "\"Sizes, in bytes\n,,,\n\nid,lower,upper,size,,\n\na,0,2,64,,\n , ,,\nb,1,3,32,,\n,,,\n",
    ] {
        assert_eq!(
            packed(text),
            "id,lower,upper,size,offset\na,0,2,64,0\nb,1,3,32,64\n",
            "{text:?}"
        );
    }
}

#[test]
fn an_exponent_is_read_if_no_digit_is_missing() {
    let table = Table::read("id,lower,upper,size\na,0E+00,2.000000e+00,1.024E+03\n").unwrap();
    assert_eq!(table.problem().buffers, [Buffer::new(0..2, 1024)]);
}

#[test]
fn every_column_is_understood() {
    let table = Table::read(
        "size,Buffer ID,start,end,alignment,offset,hint,gaps\n8,a,1,9,4,12.0,-1,2-3 5-6@0:4\n8,b,0,0\n",
    )
    .unwrap();
    let expected = [
        Buffer::new(1..10, 8)
            .aligned(4)
            .pinned(12)
            .with_gap(2..4)
            .with_partial_gap(5..7, 0..4),
        Buffer::new(0..1, 8),
    ];
    assert_eq!(table.problem().buffers, expected);

    let mut text = Vec::new();
    write_problem(["a", "b"].into_iter().zip(&expected), &mut text).unwrap();
    assert_eq!(
        Table::read(str::from_utf8(&text).unwrap())
            .unwrap()
            .problem()
            .buffers,
        expected
    );
}

#[test]
fn a_gap_keeps_only_its_window() {
    let output = packed("id,lower,upper,size,gaps\na,0,4,4,2-4@0:2\nb,2,6,4,2-4@2:4\n");
    assert_eq!(
        output,
        "id,lower,upper,size,gaps,offset\na,0,4,4,2-4@0:2,0\nb,2,6,4,2-4@2:4,0\n"
    );
    assert_eq!(packed(&output), output);
    assert!(packed(&output.replace("@2:4", "@1:4")).contains("collide"));
}

#[test]
fn other_columns_stay_and_offsets_are_filled_in() {
    let output = packed("id,offset,lower,upper,size,Note\na,8,0,2,8,\"x, y\"\nb,,0,2,8\n");
    assert_eq!(
        output,
        "id,offset,lower,upper,size,Note\na,8,0,2,8,\"x, y\"\nb,0,0,2,8,\n"
    );
    assert_eq!(packed(&output), output);
}

#[test]
fn formulas_stay_text_and_round_trip() {
    let ids = ["=1+1", "'=2", "@x", "-a", "+b", "-1", "'plain", "a\"b,\nc"];
    let buffer = Buffer::new(0..1, 1);
    let mut text = Vec::new();
    write_problem(ids.into_iter().map(|id| (id, &buffer)), &mut text).unwrap();
    let output = packed(str::from_utf8(&text).unwrap());
    let written: Vec<_> = output
        .lines()
        .skip(1)
        .take(7)
        .filter_map(|line| line.split(',').next())
        .collect();
    assert_eq!(
        written,
        ["'=1+1", "''=2", "'@x", "'-a", "'+b", "-1", "'plain"]
    );
    let table = Table::read(&output).unwrap();
    assert_eq!(
        (0..ids.len())
            .map(|buffer| table.id(buffer))
            .collect::<Vec<_>>(),
        ids
    );
}

#[test]
fn errors_give_the_line_and_the_cause() {
    for (rows, message) in [
        (
            "a,0,1,8\r\n\r\n\r\na,0,1,8",
            "line 6: duplicate id \"a\", first used on line 3",
        ),
        (
            "\"a\nb\",0,1,8\nc,0,1,-8",
            "line 5: `size` is -8, but cannot be negative",
        ),
        (
            "a,0,99999999999999999999,8",
            "line 3: `upper` is 99999999999999999999, which overflows",
        ),
        (
            "a,0,1,1.000",
            "line 3: `size` is \"1.000\"; write a whole number",
        ),
        (
            "a,0,1,1.05E+06",
            "line 3: `size` is \"1.05E+06\"; write a whole number",
        ),
        (
            "a,0,1,1.25e+01",
            "line 3: `size` is \"1.25e+01\"; write a whole number",
        ),
        (
            "a,0,1,8\nb,1,2,4\nTotal,1,3,12",
            "line 5: row \"Total\" is the sum of the others",
        ),
        ("a,0,1", "line 3: `size` is empty or missing"),
        (",0,1,8", "line 3: `id` is empty or missing"),
        (
            "a,0,1,8,,,9",
            "line 3: the row has 7 cells, but the header has 6",
        ),
        ("a,0,4,8,,2-9", "line 3: gap \"2-9\" is not of the form"),
        (
            "a,5,1,8",
            "buffer `a` (line 3) ends at 1, before it begins at 5",
        ),
        (
            "a,0,1,18446744073709551615",
            "sizes, alignments and pins overflow",
        ),
        (
            "a,0,2,8,0\nb,1,3,8,7",
            "the pinned offsets of buffers `a` (line 3) and `b` (line 4) collide",
        ),
    ] {
        let actual = packed(&format!("Title\nid,lower,upper,size,offset,gaps\n{rows}"));
        assert!(actual.starts_with(message), "{actual}");
    }
    assert!(packed("Title\nid,lower,bytes\n").ends_with("missing: upper, size"));
    assert!(packed("").starts_with("line 1: expected a header"));
    assert!(packed("id,lower,upper,end,size").contains("`upper` and `end` mean the same"));
}
