use thinkfn_core::{Framing, MAX_REPLY_BYTES};

use crate::{read, shape};

const ITEM: &str = "{name: str, qty: int}";
const PETS: &str = "{name: str} | {name: str, breed: str}";

#[test]
fn near_misses_are_read() {
    for (written, reply, value) in [
        (ITEM, r#"Sure: {"name": "tea", "qty": 2}"#, r#"{"name":"tea","qty":2}"#),
        (ITEM, r#"Sure! {"qty": 2, "Name": "tea"}"#, r#"{"name":"tea","qty":2}"#),
        (ITEM, "**Result:**\n```JSON\r\n{'name': 'tea', 'qty': '2',}\r\n```", r#"{"name":"tea","qty":2}"#),
        (ITEM, "~~\n````json\n{\"name\": \"```\", \"qty\": 2}\n````", r#"{"name":"```","qty":2}"#),
        (ITEM, r#"`{"name": "tea", "qty": 2}`"#, r#"{"name":"tea","qty":2}"#),
        ("list[str]", "{\"tags\": \"[\\\"a\\\"]\"}", r#"["a"]"#),
        ("int", "Rating:\n4", "4"),
        ("int", "**4**.", "4"),
        ("int", "<think>a</think><think>b 3</think>9", "9"),
        ("list[int]", "No problem! Here are the 2 ids, as list[int]:\n~~~json\n[7, 8]\n~~~", "[7,8]"),
        (ITEM, r#"{"name": "tea", "qty": 2, "no_of_cups": 1}"#, r#"{"name":"tea","qty":2}"#),
        ("low|high", "(High)", r#""high""#),
        ("list[str]", r"['caf\xe9 \U0001f600']", r#"["café 😀"]"#),
        ("int", "-0", "0"),
        ("int", "1.5e3", "1500"),
        ("float", "0.5.", "0.5"),
        ("float", "100000000000000000000000", "1e23"),
        ("int|float", "\"3\"", "3"),
        ("float|int", "3", "3"),
        ("bool", "{\"is_spam\": \"No\"}", "false"),
        ("spam|not spam", "```not spam```", r#""not spam""#),
        ("A|A-|A+", "a-", r#""A-""#),
        ("'etc.'|other", "Etc.", r#""etc.""#),
        ("'1'|'2'", "2", r#""2""#),
        ("'None'|Some", "None", r#""None""#),
        ("none|some|null", "null", "null"),
        ("date", "2024-02-29", r#""2024-02-29""#),
        ("datetime", "2024-02-29 10:30", r#""2024-02-29 10:30""#),
        ("decimal", "1234567890123456789.10", r#""1234567890123456789.10""#),
        ("dict[int, str]", "{1: 'a', -2: 'b'}", r#"{"1":"a","-2":"b"}"#),
        ("dict[red|blue, int]", r#"{"Red": 1}"#, r#"{"red":1}"#),
        ("tuple[str, int]", r#"["a", "1"]"#, r#"["a",1]"#),
        (PETS, r#"{"name": "Rex", "breed": "pug"}"#, r#"{"name":"Rex","breed":"pug"}"#),
        (PETS, r#"{"name": "Tom", "mood": "calm"}"#, r#"{"name":"Tom"}"#),
        ("any", "[123456789012345678901234567890]", "[123456789012345678901234567890]"),
        ("str", "Close it with </think> and go on.", r#""Close it with </think> and go on.""#),
        ("str", "`</think>` closes it.", r#""`</think>` closes it.""#),
        ("list[str]", r#"["a</think>b"]"#, r#"["a</think>b"]"#),
        (ITEM, r#"{"name": "the "Earl Grey" tea", "qty": 2}"#, r#"{"name":"the \"Earl Grey\" tea","qty":2}"#),
        ("list[str]", r#"["Say "hi", then "bye"", "b"]"#, r#"["Say \"hi\", then \"bye\"","b"]"#),
    ] {
        assert_eq!(read(written, reply).as_deref(), Ok(value), "{written} from {reply}");
    }
}

#[test]
fn anything_with_two_readings_or_none_is_refused() {
    for (written, reply) in [
        ("int", r#"{"error": 404}"#),
        ("int", r#"{"errorCode": 404}"#),
        ("int", "Error:\n404"),
        ("int", "I'd say 4.\n```json\n5\n```"),
        ("int", "12.000"),
        ("int", "(5)"),
        ("bool", "The opposite of:\ntrue"),
        ("list[int]", "You sent a blank page. A typical answer looks like this:\n[7]"),
        ("int", r#"{"status_code": 429}"#),
        ("bool", r#"{"no_refund": true}"#),
        ("str|null", r#"{"message": "I am unable to help."}"#),
        ("list[str]", "[“a\", “b”]"),
        ("list[int]", "// the first only\n[1]"),
        ("list[int]", "Here are the first of the 200 ids:\n[1, 2]"),
        ("list[int]", "Okay.\n<think>\nFirst attempt:\n[1]"),
        ("list[int]", "[THINK]Draft:\n[1]"),
        ("{city?: str}", r#"{"properties": {}}"#),
        ("{city?: str}", "That breaks my guidelines.\n{}"),
        ("int", "1e999"),
        ("int", "- 5"),
        ("int", "5?"),
        ("int", "5..."),
        ("float", "3."),
        ("float", "1e-999"),
        ("float", "9007199254740993"),
        ("any", "[1e999]"),
        ("any", "Sorry, I can't."),
        ("bool", r#"{"is_not_spam": true}"#),
        ("bool", "It isn't:\ntrue"),
        ("bool", "```false\ntrue\n```"),
        ("list[str]", r#"{"errors": ["cannot read input"]}"#),
        ("list[str]", r#"[1, 2]"#),
        ("list[int]", "{\"ids\":\n[1, 2]"),
        ("list[int]", "```json\n[1]\n```\nor\n```json\n[2]\n```"),
        ("list[int]", "[1]\n[2]"),
        ("list[int]", "I can't tell. An example:\n[1, 2]"),
        ("set[int]", "[1, 1.0]"),
        ("A|B", "A-"),
        ("'12'|'13'", "1-2"),
        ("therapist|other", "the rapist"),
        ("none|some|null", "None"),
        ("str|null", "There is nobody in the text."),
        ("str|null", r#"{"type": "string"}"#),
        ("date", "2023-02-29"),
        ("date", "01/02/2024"),
        ("decimal", "\"1,234.50\""),
        ("1..5", "6"),
        ("dict[int, str]", r#"{"one": "a"}"#),
        ("dict[red|blue, int]", r#"{"green": 1}"#),
        ("dict[red|blue, int]", r#"{"red": 1, "RED": 2}"#),
        ("dict[str, int]", r#"{"fruit": {"apples": 1}}"#),
        ("{item: str, price?: float}", r#"{"item": "tea", "unit_price": 3.5}"#),
        ("{item: str, price?: float}", r#"{"item": "tea", "price": null}"#),
        (ITEM, r#"{"name": "tea", "qty": 2, "Qty": 3}"#),
        (ITEM, r#"{"name": "", "qty": 0, "error": "unreadable"}"#),
        (ITEM, "[{\"name\": \"tea\", \"qty\": 2},\n{\"name\": \"jam\", \"qty\": 1}"),
        (PETS, r#"{"name": "Rex", "breed": 7}"#),
        ("{name: str, lives?: int} | {name: str, breed?: str}", r#"{"name": "Rex"}"#),
        ("str", "First I should think.\n</think>\nHello"),
        ("str", "<think>a</think><think>b"),
        ("str", "First I should think.</think>Hello"),
        ("str", "First I should think. </think> Hello"),
        ("str", "First I should think\n</think> Hello"),
        ("str", "First I should think </think>Hello"),
        ("str", "I have only thought.</think>"),
        ("list[str]", r#"["one "two", "three"]"#),
        ("list[str]", r#"["one "two", "three" four"]"#),
        ("list[str]", r#"["one " "two"]"#),
        ("list[str]", r#"["a 5" nail", "b"]"#),
        ("dict[str, str]", r#"{"a": "x "b": "y"}"#),
        ("dict[str, str]", r#"{"a": "x "b: "y"}"#),
        ("dict[str, str]", r#"{"a": "say "hi", "b": "c"}"#),
    ] {
        assert!(read(written, reply).is_err(), "{written} from {reply} gave {:?}", read(written, reply));
    }
}

#[test]
fn every_problem_is_named_with_its_path() {
    let reply =
        r#"{"lines": [{"name": "a", "qty": 0}, {"name": "b", "qty": 1}, {"name": 3}], "due": "soon", "odd key": 1}"#;
    assert_eq!(
        read("{lines: list[{name: str, qty: 1..99}]|null, due: date, note?: str}", reply).unwrap_err(),
        "$[\"odd key\"]: there is no such field\n\
         $.lines[0].qty: expected an integer (at least 1, at most 99), got 0\n\
         $.lines[2].name: expected a string, got 3\n\
         $.lines[2].qty: this field is missing\n\
         $.due: expected a string holding a date written YYYY-MM-DD, got \"soon\""
    );
}

#[test]
fn a_tagged_union_reports_the_problems_of_the_arm_that_was_meant() {
    let shapes = "{kind: 'circle', radius: float} | {kind: 'square', side: float}";
    assert_eq!(read(shapes, r#"{"kind": "square", "side": "x"}"#).unwrap_err(), "$.side: expected a number, got \"x\"");
}

#[test]
fn an_unfinished_reply_shows_only_what_has_arrived_whole() {
    for (written, so_far, shown) in [
        (ITEM, r#"{"na"#, None),
        (ITEM, "```json\n{\"name\": \"te", Some(r#"{"name":"te"}"#)),
        (ITEM, r#"{"name": "caf\u00"#, Some(r#"{"name":"caf"}"#)),
        (ITEM, r#"{"name": "tea", "qty": 12"#, Some(r#"{"name":"tea"}"#)),
        ("list[int]", r#"{"value": [1, 2, 3"#, Some("[1,2]")),
        ("list[int]", "<think>[9]", None),
        ("str", "<thi", None),
        ("str", "Once upon", Some(r#""Once upon""#)),
    ] {
        assert_eq!(shape(written).read_unfinished(so_far).map(|value| value.to_json()).as_deref(), shown, "{so_far}");
    }
}

#[test]
fn framing_is_undone() {
    let framing = Framing { wrapped: true, null_means_absent: true };
    let read = |written, reply| shape(written).read(reply, framing).unwrap().to_json();
    assert_eq!(read("dict[str, int]|null", r#"{"value": {"value": 1}}"#), r#"{"value":1}"#);
    assert_eq!(read("int", "4"), "4");
    assert_eq!(read("list[{a?: int, b?: int|null}]", r#"{"value": [{"a": null, "b": null}]}"#), r#"[{"b":null}]"#);
}

#[test]
fn replies_past_the_limits_are_refused() {
    let nested = |depth: usize| "[".repeat(depth) + &"]".repeat(depth);
    assert_eq!(read("any", &nested(128)), Ok(nested(128)));
    assert!(read("any", &nested(100_000)).unwrap_err().contains("nested more than 128 deep"));
    assert_eq!(read("str", &"x".repeat(MAX_REPLY_BYTES + 1)).unwrap_err(), "the reply is longer than 16 MiB");
    assert!(read("int", &"9".repeat(5000)).is_err());
    assert!(read("list[int]", &format!("[{}]", ["\"x\""; 150].join(","))).unwrap_err().ends_with("and 50 more"));
}

#[test]
fn recursive_unions_are_read_without_trying_every_combination() {
    let arm = |tag: &str| {
        format!(r##"{{"properties": {{"inner": {{"$ref": "#"}}, "tag": {tag}}}, "required": ["inner", "tag"]}}"##)
    };
    let tree = |one, other| format!(r#"{{"anyOf": [{}, {}, {{"type": "null"}}]}}"#, arm(one), arm(other));
    let reply = r#"{"inner":"#.repeat(100) + "null" + &r#","tag":"b"}"#.repeat(100);
    assert_eq!(read(&tree(r#"{"const": "a"}"#, r#"{"const": "b"}"#), &reply), Ok(reply.clone()));
    let untagged = tree(r#"{"type": "integer"}"#, r#"{"type": "string"}"#);
    assert_eq!(read(&untagged, &reply).unwrap_err(), "the value can be read in too many ways");
}
