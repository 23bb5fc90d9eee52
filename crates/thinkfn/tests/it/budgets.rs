use thinkfn::{Budget, ErrorKind, Price, Scope, Settings};

use crate::Model;
use crate::maps::echo;

#[test]
fn a_wide_map_stops_at_the_limit_and_keeps_what_it_paid_for() {
    // Each reply is 55 tokens and $0.0003.
    for budget in [Budget::tokens(55 * 30), Budget::usd(0.0089)] {
        let model = Model::playing(echo(20));
        let outer = Budget::unlimited();
        let scope = Scope::current().with_budget(&outer).with_budget(&budget);
        let failed = scope.enter(|| thinkfn::map(|row| model.row(row), 0..500).workers(200).blocking()).unwrap_err();
        assert_eq!((failed.cause().unwrap().kind(), failed.results.iter().flatten().count()), (ErrorKind::Budget, 30));
        assert_eq!(
            (model.requests(), budget.spent().requests, failed.usage.requests, outer.spent().requests),
            (30, 30, 30, 30)
        );
    }
}

#[test]
fn an_unknown_price_is_unknown_and_cannot_be_budgeted_until_it_is_given() {
    let model = Model::playing(echo(0)).with(Settings::new().model("mystery"));
    let twice = |model: &Model, budget: &Budget| {
        Scope::current().with_budget(budget).enter(|| model.row(1).blocking().and(model.row(2).blocking()))
    };
    let budget = Budget::usd(5.0);
    assert!(twice(&model, &budget).unwrap_err().message().starts_with("a budget in dollars can't be kept"));
    assert_eq!(budget.spent().to_string(), "1 request, 55 tokens, cost unknown");

    let budget = Budget::usd(5.0);
    twice(&model.with(Settings::new().prices([("mystery", Price::new(1000.0, 2000.0))])), &budget).unwrap();
    assert_eq!(budget.spent().to_string(), "2 requests, 110 tokens, $0.1200");
}
