use thinkfn::{Client, ErrorKind, Settings};
use thinkfn_standin::{Received, Reply, Script, StandIn};

/// The request that a call makes, where both APIs are at the stand-in.
fn sent(
    client: Client,
    variables: &[(&str, &str)],
    adjust: impl Fn(thinkfn::Call<u8>) -> thinkfn::Call<u8>,
) -> thinkfn::Result<Received> {
    let server = StandIn::start(Script::always(Reply::value(4))).unwrap();
    let openai = format!("{}/v1", server.url());
    let addresses = [("ANTHROPIC_BASE_URL", server.url()), ("OPENAI_BASE_URL", &openai)];
    let client = client.with_environment(addresses.into_iter().chain(variables.iter().copied()));
    adjust(thinkfn::call("Answer.").client(&client)).blocking().map(|_| server.seen().requests.remove(0))
}

#[test]
fn a_call_beats_the_client_which_beats_the_environment() {
    let model = |client: Settings, variables: &[(&str, &str)], call: Option<&str>| {
        let request =
            sent(Client::new(client.api_key("k")), variables, |made| call.into_iter().fold(made, thinkfn::Call::model));
        request.unwrap().body["model"].clone()
    };
    let both = [("THUNC_MODEL", "old"), ("THINKFN_MODEL", "variable")];
    assert_eq!(model(Settings::new().model("client"), &both, Some("call")), "call");
    assert_eq!(model(Settings::new().model("client"), &both, None), "client");
    assert_eq!(model(Settings::new(), &both, None), "variable");
    assert_eq!(model(Settings::new(), &[("THUNC_MODEL", "old"), ("THINKFN_MODEL", "")], None), "old");
}

#[test]
fn the_back_end_follows_the_key_at_hand() {
    let with = |variables: &[(&str, &str)]| sent(Client::default(), variables, |call| call);
    assert_eq!(with(&[("ANTHROPIC_API_KEY", "a\n"), ("OPENAI_API_KEY", "o")]).unwrap().headers["x-api-key"], "a");
    assert_eq!(with(&[("ANTHROPIC_AUTH_TOKEN", "t")]).unwrap().headers["authorization"], "Bearer t");
    assert_eq!(
        with(&[("OPENAI_API_KEY", "o"), ("OPENAI_ORG_ID", "org")]).unwrap().headers["openai-organization"],
        "org"
    );
    assert_eq!(with(&[]).unwrap_err().kind(), ErrorKind::Config);
    assert_eq!(
        with(&[("THINKFN_TIMEOUT", "soon")]).unwrap_err().message(),
        "THINKFN_TIMEOUT: `timeout` must be a number of seconds above 0"
    );
}

#[test]
fn a_key_for_no_back_end_in_particular_gives_way_to_a_back_ends_own() {
    let key = |variables: &[(&str, &str)]| {
        sent(Client::new(Settings::new().api_key("spare")), variables, |call| call.backend("openai"))
            .unwrap()
            .headers
            .remove("authorization")
    };
    assert_eq!([key(&[]), key(&[("OPENAI_API_KEY", "own")])].map(Option::unwrap), ["Bearer spare", "Bearer own"]);
}

#[test]
fn a_key_or_model_for_one_back_end_never_reaches_another() {
    let anthropic = || Client::new(Settings::new().backend("anthropic").api_key("secret").model("claude"));
    for request in [
        sent(anthropic(), &[], |call| call.backend("openai")),
        sent(anthropic(), &[], |call| call.model("openai:gpt-5.5")),
        sent(anthropic().with_settings(Settings::new().backend("openai")), &[], |call| call),
        sent(Client::default(), &[("THINKFN_API_KEY", "secret")], |call| call.model("openai:gpt-5.5")),
    ] {
        let request = request.unwrap();
        assert_eq!((&*request.path, request.headers.get("authorization")), ("/v1/responses", None));
        assert_eq!(request.body["model"], "gpt-5.5");
    }
}
