//! Files as people save them.

use std::io::{Cursor, Write, read_to_string};

use rust_xlsxwriter::{ExcelDateTime, Format, Workbook};

use crate::Desk;

const CLEAN: &str = "id,Customer Note\n007,\"Café, très bon\"\n8,\"Où est\nmon reçu ?\"\n";
const EXPECTED: &str = "id,Customer Note,result,error\n007,\"Café, très bon\",ok,\n8,\"Où est\nmon reçu ?\",ok,\n";

fn map(name: &str, content: impl AsRef<[u8]>, options: &[&str]) -> (String, String, usize) {
    let desk = Desk::answering("ok");
    desk.write(name, content);
    let (_, output, errors) = desk.run(&[&["map", name, "Answer."], options].concat());
    (output, errors, desk.server.seen().count)
}

#[test]
fn every_way_of_saving_a_table_gives_the_same_result() {
    let separated = |by: &str| CLEAN.replace(",C", &format!("{by}C")).replace(",\"", &format!("{by}\""));
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect::<Vec<_>>()
    };
    let variants: [(&str, Vec<u8>); 16] = [
        ("a.csv", CLEAN.into()),
        ("a.CSV", separated(";").into()),
        ("a.csv", separated("|").into()),
        ("a.tsv", separated("\t").into()),
        ("a.csv", format!("sep=;\n{}", separated(";")).into()),
        ("a.csv", format!("\u{feff}{CLEAN}").into()),
        ("a.csv", utf16(&separated("\t"), u16::to_le_bytes)),
        ("a.csv", utf16(CLEAN, u16::to_be_bytes)),
        ("a.csv", CLEAN.chars().map(|character| character as u8).collect()),
        ("a.csv", CLEAN.replace('\n', "\r\n").into()),
        ("a.csv", CLEAN.replace('\n', "\r").trim_end().into()),
        ("a.csv", format!("\n,\n{}\n , \n\n", CLEAN.replace("\n8", "\n\n,\n8")).into()),
        ("a.csv", CLEAN.replace("Note\n", "Note,\n").replace("\"\n", "\",\n").into()),
        ("a.csv", format!("March inbox\n{CLEAN}").into()),
        ("a.csv", format!("March inbox,\nExported by hand,\n,\n{CLEAN}").into()),
        ("a.csv", format!("Inbox, March\n\n{}", separated(";")).into()),
    ];
    for (name, content) in variants {
        for options in [&[][..], &["--column", "customer_note"]] {
            let (output, errors, _) = map(name, &content, options);
            assert_eq!(output, EXPECTED, "{:?} {options:?}: {errors}", String::from_utf8_lossy(&content));
        }
    }
}

#[test]
fn old_encodings_are_told_apart_and_thin_evidence_means_windows_1252() {
    assert!(
        map("a.txt", ["café Müller\n".as_bytes(), b"it\x92s"].concat(), &[])
            .1
            .contains("line 2 holds bytes that aren't text")
    );
    let polish = encoding_rs::WINDOWS_1250.encode("Zażółć gęślą jaźń").0;
    assert_eq!(map("a.txt", polish, &[]).0, "text,result,error\nZażółć gęślą jaźń,ok,\n");
    assert_eq!(map("a.txt", b"\xa35", &["--encoding", "cp1250"]).0, "text,result,error\nŁ5,ok,\n");
    for text in ["£5 fee", "naïve", "Hélène", "µm"] {
        let bytes: Vec<_> = text.chars().map(|character| character as u8).collect();
        assert_eq!(map("a.txt", bytes, &[]).0, format!("text,result,error\n{text},ok,\n"));
    }
}

#[test]
fn tables_that_only_look_odd_are_read_as_they_are() {
    for (content, options, expected) in [
        ("text\none; two\nthree; four\n", &[][..], "text,result,error\none; two,ok,\nthree; four,ok,\n"),
        ("name;price\ntea;1,5\njam;2,5\n", &[], "name,price,result,error\ntea,\"1,5\",ok,\njam,\"2,5\",ok,\n"),
        ("Nord, März\nid;sum\nx;1,50\ny;2,75\n", &[], "id,sum,result,error\nx,\"1,50\",ok,\ny,\"2,75\",ok,\n"),
        ("id\ttext\nx\t\"Great\" tea\n", &[], "id,text,result,error\nx,\"\"\"Great\"\" tea\",ok,\n"),
        ("text\nlost \u{fffd} letter\n", &[], "text,result,error\nlost \u{fffd} letter,ok,\n"),
        (",text\n0,a\n1,b\n", &[], ",text,result,error\n0,a,ok,\n1,b,ok,\n"),
        ("a,b,c\nx\ny\nz,z,z\n", &[], "a,b,c,result,error\nx,,,ok,\ny,,,ok,\nz,z,z,ok,\n"),
        ("a,a\nx,y\n", &["--json"], "{\"a\":\"x\",\"a_2\":\"y\",\"result\":\"ok\",\"error\":null}\n"),
        (
            "a,a\n,y\nx,\n",
            &["-c", "a_1"],
            "a,a,result,error\n,y,,\"not asked, because there is nothing to send\"\nx,,ok,\n",
        ),
        ("1,a\n", &["--header", "0"], "column_1,column_2,result,error\n1,a,ok,\n"),
        ("sep=;\n1;a\n", &["--header", "0"], "column_1,column_2,result,error\n1,a,ok,\n"),
        ("name,2026\ntea,5\n", &["--header", "1"], "name,2026,result,error\ntea,5,ok,\n"),
        ("Inbox\n\ntext\nhello\nagain\n", &["-c", "Text"], "text,result,error\nhello,ok,\nagain,ok,\n"),
    ] {
        let (output, errors, _) = map("a.csv", content, options);
        assert_eq!(output, expected, "{errors}");
    }
}

#[test]
fn what_is_ambiguous_or_broken_is_named_before_anything_is_spent() {
    let long = |last: &str| format!("a,b\n{}{last}", "x,y\n".repeat(500));
    for (name, content, options, cause) in [
        ("a.csv", "a,b;c\nx,y;z\n".to_owned(), &[][..], "could be separated by ';' or by ','"),
        ("a.csv", "1,tea\n2,jam\n".into(), &[], "line 1 (1, tea) may be the header, but holds a number"),
        (
            "a.csv",
            "text\nHello, you\nBye, now\n".into(),
            &[],
            "may be a header below a title, or a row whose text lacks quotes",
        ),
        ("a.csv", "Inbox\n\ntext\nhello\nagain\n".into(), &[], "line 1 (Inbox) may be the header, or a title above it"),
        (
            "a.csv",
            "Who,,What,\nid,name,item,size\n1,a,b,c\n".into(),
            &[],
            "may be the header, or headings over the one below",
        ),
        ("a.csv", "# Exported today\ntext\nhello\n".into(), &[], "may be the header, or a title above it"),
        ("a.csv", long("\nx,y,z\n"), &[], "line 503 has 3 cells, but the header has 2"),
        ("a.csv", long("x,\"y\nx,y\n"), &[], "a quote on line 502 is never closed"),
        ("a.csv", "id;text\nx;\"Never\ny;fine\nz;\"good\"\n".into(), &[], "a quote on line 2 is never closed"),
        ("a.csv", "Kunde;EUR, netto;USD, netto;2026\nA;1,5;2,5;3\n".into(), &[], "holds a number"),
        ("a.csv", "Report:,Tickets,\nid,name,text\n1,a,b\n".into(), &[], "or headings over the one below"),
        ("a.txt", "id,text\n1,\"Hello\nthanks\"\n2,bye\n".into(), &[], "it could be plain lines or CSV"),
        ("a.csv", long("x,\0\n"), &[], "line 502 holds bytes that aren't text"),
        ("a.csv", CLEAN.into(), &["-c", "note"], "no column is called `note`\nhint: its columns are id, Customer Note"),
        ("a.csv", "Note,NOTE\nx,y\n".into(), &["-c", "note"], "several columns are called `note`"),
        ("a.csv", "id,Note,Note\nx,y,z\n".into(), &["-c", "note"], "called `note`\nhint: choose Note_2 or Note_3"),
        ("a.csv", CLEAN.into(), &["-c", "id,Customer Note"], "give --column once for each"),
        ("a.csv", "Message,\nlate,call back\nlost,\nbroken,\n".into(), &[], "or a row of a table that starts above"),
        ("a.csv", "Message,\nlate,\nlost,\nbent,see Ann\ntorn,ok\n".into(), &[], "a table that starts above"),
        ("a.csv", "Message,\nIt's late.,Ann\nIt's lost!,Bob\n".into(), &[], "a table that starts above"),
        ("a.csv", "Who,What\nAnn,late\n\nWho,What,Team\nBob,lost,x\n".into(), &[], "a table that starts above"),
        ("a.csv", "Inbox,March\nid,text\n1,a\n2,b\n".into(), &[], "may be the header, or a title above it"),
        ("a.csv", format!("a,b\nx{}", ",".repeat(20_000)), &[], "line 2 has more than 16384 cells"),
        ("a.pdf", "%PDF-1.4".into(), &[], "it is a PDF, not a table"),
        ("a.csv", "a,b\n".into(), &[], "it has no rows"),
        ("a.csv", String::new(), &[], "it is empty"),
        (
            "a.txt",
            "a\tb\nx\ty\n".into(),
            &[],
            "it could be plain lines or TSV\nhint: pass --format tsv or --format lines",
        ),
        ("a.txt", "x".repeat(33 << 20), &[], "a row is larger than the limit of 32 MiB"),
        ("a.jsonl", "{}\n{\"a\": }\n".into(), &[], "line 2 is not JSON"),
        ("a.json", "[{\"a\": 1}]".into(), &[], "line 1 is a list of rows"),
        ("a.xlsx", "PK\u{3}\u{4}broken".into(), &[], "it is not an xlsx workbook"),
    ] {
        let (output, errors, requests) = map(name, content, options);
        assert!(
            errors.starts_with(&format!("error: {name}: ")) && errors.contains(cause),
            "wanted {cause}, got {errors}"
        );
        assert_eq!((&*output, requests), ("", 0));
    }
}

/// A workbook with a formula in B2, whose cell goes on as `rest` says.
fn with_formula(rest: &str) -> Vec<u8> {
    let mut workbook = Workbook::new();
    let sheet = workbook.add_worksheet();
    sheet.write_row(0, 0, ["a", "b"]).unwrap().write(1, 0, "x").unwrap().write_formula(1, 1, "=C9").unwrap();
    let mut archive = zip::ZipArchive::new(Cursor::new(workbook.save_to_buffer().unwrap())).unwrap();
    let mut changed = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for index in 0..archive.len() {
        let part = archive.by_index(index).unwrap();
        changed.start_file(part.name().unwrap(), zip::write::SimpleFileOptions::default()).unwrap();
        changed.write_all(read_to_string(part).unwrap().replace("><f>C9</f><v>0</v>", rest).as_bytes()).unwrap();
    }
    changed.finish().unwrap().into_inner()
}

#[test]
fn a_formula_is_read_as_its_result_and_refused_without_one() {
    let read = |rest| map("a.xlsx", with_formula(rest), &[]);
    assert_eq!(read("><f>C9</f><v>7</v>").0, "a,b,result,error\nx,7,ok,\n");
    assert_eq!(read(r#" t="str"><f>C9</f><v></v>"#).0, "a,b,result,error\nx,,ok,\n");
    assert!(read("><f>C9</f><v/>").1.contains("row 2 has a formula that was never calculated"));
}

#[test]
fn a_small_workbook_that_unpacks_to_a_vast_one_is_refused_unread() {
    let vast_cell = format!(r#" t="str"><v>{}</v>"#, "x".repeat(65 << 20));
    let (_, errors, requests) = map("a.xlsx", with_formula(&vast_cell), &[]);
    assert!(errors.contains("it unpacks to more than the limit of 64 MiB") && requests == 0, "{errors}");
}

#[test]
fn a_merged_cell_is_in_each_row_that_it_spans() {
    let mut workbook = Workbook::new();
    let sheet = workbook.add_worksheet();
    sheet.merge_range(0, 0, 1, 1, "Tickets", &Format::new()).unwrap();
    sheet.write_row(2, 0, ["note", "customer"]).unwrap().write_column(3, 0, ["late", "lost", "", "bent"]).unwrap();
    sheet.merge_range(3, 1, 5, 1, "Acme", &Format::new()).unwrap();
    let expected = "note,customer,result,error\nlate,Acme,ok,\nlost,Acme,ok,\nbent,,ok,\n";
    assert_eq!(map("a.xlsx", workbook.save_to_buffer().unwrap(), &[]).0, expected);
}

#[test]
fn a_workbook_is_read_as_it_looks() {
    let mut workbook = Workbook::new();
    workbook.add_worksheet().set_name("Empty").unwrap();
    let sheet = workbook.add_worksheet().set_name("Orders").unwrap();
    sheet.write(0, 1, "Orders in March").unwrap();
    sheet.write_row(2, 1, ["id", "sum", "due", "paid", "note"]).unwrap();
    sheet
        .write(4, 1, "007")
        .unwrap()
        .write(4, 2, 0.1 + 0.2)
        .unwrap()
        .write(4, 4, true)
        .unwrap()
        .write(4, 5, "=1+1")
        .unwrap();
    sheet
        .write_with_format(
            4,
            3,
            ExcelDateTime::from_ymd(2027, 3, 1).unwrap(),
            &Format::new().set_num_format("dd/mm/yy"),
        )
        .unwrap();
    let expected = "id,sum,due,paid,note,result,error\n007,0.3,2027-03-01,TRUE,'=1+1,ok,\n";
    assert_eq!(map("a.xlsx", workbook.save_to_buffer().unwrap(), &[]).0, expected);

    workbook.add_worksheet().set_name("Notes").unwrap().write(0, 0, "more").unwrap();
    assert!(
        map("a.xlsx", workbook.save_to_buffer().unwrap(), &[])
            .1
            .contains("choose one with --sheet: Empty, Orders, Notes")
    );
    assert_eq!(map("a.xlsx", workbook.save_to_buffer().unwrap(), &["--sheet", "orders"]).0, expected);
}
