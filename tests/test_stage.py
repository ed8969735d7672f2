import pytest

from scons_mlir import Pipeline, Stage, UserError

FORKED = Pipeline("p", [Stage("a"), Stage("b"), Stage("c"), Stage("d", reads=["b"]), Stage("e")])


def wiring(pipeline):
    return " ".join(f"{''.join(pipeline.inputs(stage))}>{stage.name}" for stage in pipeline)


def test_edits_keep_both_branches_connected():
    assert wiring(FORKED) == ">a a>b b>c b>d d>e"
    assert wiring(FORKED.insert(Stage("x"), after="b")) == ">a a>b b>x x>c x>d d>e"
    assert wiring(FORKED.replace("b", Stage("x"))) == ">a a>x x>c x>d d>e"
    assert wiring(FORKED.replace("d", Stage("x"))) == ">a a>b b>c b>x x>e"
    assert wiring(FORKED.drop("b")) == ">a a>c a>d d>e"
    assert wiring(FORKED.drop("d")) == ">a a>b b>c b>e"


def test_mistakes_are_named():
    with pytest.raises(UserError, match="two stages named 'a'"):
        FORKED.insert(Stage("a"), after="b")
    with pytest.raises(UserError, match="has no stage 'z'"):
        FORKED.drop("z")
    with pytest.raises(UserError, match="only one of"):
        Stage("x", passes=["cse"], tool="llc")


def test_a_stage_before_another_feeds_only_that_one():
    assert wiring(FORKED.insert(Stage("x"), before="d")) == ">a a>b b>c b>x x>d d>e"
    assert wiring(FORKED.insert(Stage("x"), before="c")) == ">a a>b b>x x>c b>d d>e"
    assert wiring(FORKED.insert(Stage("x"), before="a")) == ">x x>a a>b b>c b>d d>e"


def test_dropping_the_first_stage_leaves_its_readers_on_the_model():
    pipeline = Pipeline("p", [Stage("a"), Stage("b"), Stage("c", reads=["a"])])
    assert wiring(pipeline.drop("a")) == ">b >c"


def test_change_keeps_the_other_fields():
    changed = FORKED.change("d", passes=["cse"], toolchain="old")
    assert changed["d"] == Stage("d", reads=["b"], passes=["cse"], toolchain="old")


def test_a_tool_in_place_of_another_writes_the_same_kind_of_file():
    pipeline = Pipeline("p", [Stage("llc", tool="llc", suffix=".o")])
    assert pipeline.replace("llc", Stage("mine", tool="clang"))["mine"].suffix == ".o"
