from bayestc.models.tucker.rank_budget import RankBudget

LARGE_SHAPE = (500, 500, 30)
RANKS = (16, 16, 16)
ALL_SATURATED = [True] * 3


def test_default_budget_stops_growth_on_large_tensor():
    assert RankBudget(LARGE_SHAPE).grow_ranks(RANKS, ALL_SATURATED) == RANKS


def test_max_rank_replaces_default_budget():
    assert RankBudget(LARGE_SHAPE, max_rank=20).grow_ranks(RANKS, ALL_SATURATED) == (20, 20, 20)
