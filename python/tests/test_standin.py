"""The providers' own SDKs read what the stand-in sends, with their strict validation of responses turned on."""

import json

import anthropic
import openai
import pytest

MESSAGES = [{"role": "user", "content": "Hi"}]
REPLY = {"text": "naïve 😀", "reasoning": "Hmm.", "characters_per_event": 2}


@pytest.fixture
def claude():
    with anthropic.Anthropic(max_retries=0, _strict_response_validation=True) as client:
        yield client


@pytest.fixture
def gpt():
    with openai.OpenAI(api_key="dummy", max_retries=0, _strict_response_validation=True) as client:
        yield client


def messages(client):
    request = {"model": "m", "max_tokens": 9, "messages": MESSAGES}
    with client.messages.stream(**request) as stream:
        return [stream.get_final_message(), client.messages.create(**request)]


def responses(client):
    *_, last = client.responses.create(model="m", input="Hi", stream=True)
    return [last.response, client.responses.create(model="m", input="Hi")]


def chats(client):
    request = {"model": "m", "messages": MESSAGES}
    with client.chat.completions.stream(**request, stream_options={"include_usage": True}) as stream:
        return [stream.until_done().current_completion_snapshot, client.chat.completions.create(**request)]


@pytest.mark.parametrize(("stop", "reason"), [(None, "end_turn"), ("length", "max_tokens"), ("refusal", "refusal")])
def test_messages(model, claude, stop, reason):
    model.always(**REPLY, stop=stop)
    for message in messages(claude):
        assert (message.content[0].thinking, message.content[1].text, message.stop_reason) == (
            "Hmm.",
            "naïve 😀",
            reason,
        )
        assert (message.usage.input_tokens, message.usage.output_tokens) == (50, 5)


@pytest.mark.parametrize(("stop", "status"), [(None, "completed"), ("length", "incomplete"), ("refusal", "completed")])
def test_responses(model, gpt, stop, status):
    model.always(**REPLY, stop=stop)
    for response in responses(gpt):
        part = response.output[-1].content[0]
        assert (part.refusal if stop == "refusal" else part.text, response.status) == ("naïve 😀", status)
        assert response.usage.total_tokens == 55


def test_responses_add_up_in_the_sdks_own_stream(model, gpt):
    model.always(**REPLY)
    with gpt.responses.stream(model="m", input="Hi") as stream:
        assert [event.snapshot for event in stream if event.type == "response.output_text.delta"][-1] == "naïve 😀"


@pytest.mark.parametrize(("stop", "reason"), [(None, "stop"), ("length", "length"), ("refusal", "stop")])
def test_chat_completions(model, gpt, stop, reason):
    model.always(**REPLY, stop=stop)
    for completion in chats(gpt):
        (choice,) = completion.choices
        assert (choice.message.refusal or choice.message.content, choice.finish_reason) == ("naïve 😀", reason)
        assert completion.usage.total_tokens == 55


@pytest.mark.parametrize(
    ("status", "name"), [(401, "AuthenticationError"), (429, "RateLimitError"), (500, "InternalServerError")]
)
def test_errors(model, claude, gpt, status, name):
    model.always(status=status, message="scripted")
    for sdk, ask in [
        (anthropic, lambda: messages(claude)),
        (openai, lambda: responses(gpt)),
        (openai, lambda: chats(gpt)),
    ]:
        with pytest.raises(getattr(sdk, name), match="scripted"):
            ask()


def test_errors_within_a_stream(model, claude, gpt):
    model.always(fault="error", text="4", message="scripted")
    with pytest.raises(anthropic.APIStatusError, match="overloaded_error"):
        messages(claude)
    with pytest.raises(openai.APIError, match="scripted"):
        chats(gpt)
    *_, last = gpt.responses.create(model="m", input="Hi", stream=True)
    assert (last.type, last.message) == ("error", "scripted")


def test_message_batches(model, claude):
    model.play(replies=[{"status": 504}, {"status": 400}, {"text": "4"}])
    params = {"model": "m", "max_tokens": 9, "messages": MESSAGES}
    batch = claude.messages.batches.create(requests=[{"custom_id": name, "params": params} for name in "abc"])
    assert claude.messages.batches.retrieve(batch.id).processing_status == "ended"
    results = {entry.custom_id: entry.result for entry in claude.messages.batches.results(batch.id)}
    assert (results["a"].message.content[0].text, results["b"].error.error.type) == ("4", "invalid_request_error")
    assert results["c"].type == "expired"


def test_openai_batches(model, gpt):
    model.always(text="4")
    entry = {"custom_id": "a", "method": "POST", "url": "/v1/responses", "body": {"model": "m", "input": "Hi"}}
    file = gpt.files.create(file=("batch.jsonl", json.dumps(entry).encode()), purpose="batch")
    batch = gpt.batches.create(input_file_id=file.id, endpoint="/v1/responses", completion_window="24h")
    result = json.loads(gpt.files.content(gpt.batches.retrieve(batch.id).output_file_id).text)
    assert openai.types.responses.Response.model_validate(result["response"]["body"]).output_text == "4"
