//! Attachments going out, and partial values coming in.

use futures_util::StreamExt;
use serde_json::{Value, json};
use thinkfn::{Attachment, Streamed};
use thinkfn_standin::{Fault, Reply, Script};

use crate::{FORMATS, Model};

#[test]
fn attachments_at_any_depth_go_ahead_of_the_prompt_in_each_format() {
    let pdf = Attachment::from_bytes("scan.pdf", b"%PDF-1.4").unwrap();
    let png = Attachment::from_bytes("photo", b"\x89PNG\r\n\x1a\n").unwrap();
    let (pdf_url, png_url) = ("data:application/pdf;base64,JVBERi0xLjQ=", "data:image/png;base64,iVBORw0KGgo=");
    let source = |media_type, data| json!({"type": "base64", "media_type": media_type, "data": data});
    let expected = [
        [
            json!({"type": "document", "source": source("application/pdf", "JVBERi0xLjQ=")}),
            json!({"type": "image", "source": source("image/png", "iVBORw0KGgo=")}),
        ],
        [
            json!({"type": "input_file", "filename": "scan.pdf", "file_data": pdf_url}),
            json!({"type": "input_image", "image_url": png_url, "detail": "auto"}),
        ],
        [
            json!({"type": "file", "file": {"filename": "scan.pdf", "file_data": pdf_url}}),
            json!({"type": "image_url", "image_url": {"url": png_url}}),
        ],
    ];
    for (backend, [first, second]) in FORMATS.into_iter().zip(expected) {
        let model = Model::on(backend, Script::always(Reply::value(4)));
        model.ask::<u8>().input("scan", &pdf).input("more", &[Some(&png), Some(&pdf)]).blocking().unwrap();
        let body = model.body(0);
        let parts = body.get("messages").unwrap_or(&body["input"]).as_array().unwrap().last().unwrap()["content"]
            .as_array()
            .unwrap();
        assert_eq!((parts.len(), &parts[1], &parts[3], &parts[2]["text"]), (5, &first, &second, &json!(png.label())));
        assert!(parts[4]["text"].as_str().unwrap().contains(&format!("<input name=\"scan\">\n{}\n", pdf.label())));
    }
    assert_eq!(
        Attachment::from_bytes("a.txt", b"hi").unwrap_err().message(),
        "a.txt is not a PDF, or a PNG, JPEG, GIF or WebP image"
    );
}

async fn streamed(model: &Model) -> (Vec<Value>, thinkfn::Result<Vec<u32>>) {
    let (mut stream, mut partials) = (model.ask::<Vec<u32>>().retries(1).stream(), Vec::new());
    loop {
        match stream.next().await.unwrap() {
            Ok(Streamed::Partial(partial)) => partials.push(partial),
            Ok(Streamed::Checked(answer)) => return (partials, Ok(answer.value)),
            Err(error) => return (partials, Err(error)),
        }
    }
}

fn slowly(value: Value) -> Reply {
    Reply { characters_per_event: Some(3), pause_ms: 10, ..Reply::value(value) }
}

#[tokio::test]
async fn partial_values_grow_and_only_the_last_value_is_checked() {
    for backend in FORMATS {
        let (partials, value) =
            streamed(&Model::on(backend, Script::of([slowly(json!([100, 200, 300, 400, 500]))]))).await;
        let whole = [100, 200, 300, 400, 500].map(Value::from);
        assert!(
            partials.len() > 1 && partials.iter().all(|partial| whole.starts_with(partial.as_array().unwrap())),
            "{partials:?}"
        );
        assert_eq!(value.unwrap(), [100, 200, 300, 400, 500]);
    }
    let dropped = Reply { fault: Some(Fault::Drop), ..Reply::text("[7, 7, ") };
    let model = Model::playing(Script::of([dropped, slowly(json!(["a", "b", "c"])), slowly(json!([1, 2, 3, 4]))]));
    let (partials, value) = streamed(&model).await;
    assert!(partials.iter().any(|partial| partial[0] == "a") && partials.last().unwrap()[0] == 1, "{partials:?}");
    assert_eq!(value.unwrap(), [1, 2, 3, 4]);
}

#[tokio::test]
async fn a_long_stream_is_not_read_again_for_every_piece() {
    let items = Vec::from_iter(0..10_000);
    let reply = Reply { characters_per_event: Some(50), pause_ms: 1, ..Reply::value(items.clone()) };
    let (partials, value) = streamed(&Model::playing(Script::of([reply]))).await;
    assert!(partials.iter().map(|partial| partial.as_array().unwrap().len()).sum::<usize>() < 25 * items.len());
    assert_eq!(value.unwrap(), items);
}
