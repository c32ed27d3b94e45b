"""Options as people type them."""

from pathlib import Path

import pytest

from plenoprop import Refusal, Settings
from plenoprop.batch.tasks import plan_tasks
from plenoprop.cli.main import make_parser


def typed(option, text):
    arguments = make_parser().parse_args(["poses", "in", "-o", "out", f"--{option}={text}"])
    return getattr(Settings.taken_from(arguments), option)


@pytest.mark.parametrize(
    ("option", "text", "meant"),
    [
        ("masks", "None", "none"),
        ("masks", "My Masks", "My Masks"),
        ("quality", "DRAFT", "draft"),
        ("size", "30cm", 0.3),
        ("size", "0,3", 0.3),
        ("size", "0,300", 0.3),
        ("size", "12 in", 0.3048),
        ("triangles", "20k", 20_000),
        ("triangles", "1,5K", 1500),
        ("triangles", "20,000", 20_000),
        ("memory", "8GB", 8),
        ("memory", "512 MB", 0.512),
        ("seconds", "2min", 120),
    ],
)
def test_a_value_is_taken_as_it_is_meant(option, text, meant):
    assert typed(option, text) == meant


@pytest.mark.parametrize(
    ("option", "text", "message"),
    [
        ("size", "1,500", "thousands or decimals"),
        ("size", "30kg", "may end in mm, cm, m"),
        ("size", "1.2.3", "must be a number"),
        ("triangles", "200.5", "whole number"),
    ],
)
def test_a_value_that_is_ambiguous_or_wrong_is_refused(option, text, message):
    with pytest.raises(Refusal, match=message):
        typed(option, text)


def test_a_tilde_after_an_equals_sign_is_the_home_folder():
    assert make_parser().parse_args(["serve", "--state=~/x"]).state == Path.home() / "x"


def test_a_batchs_file_takes_the_same_and_refuses_deep_nesting(tmp_path):
    plan = tmp_path / "plan.toml"
    plan.write_text('[captures.a]\nquality = "Draft"\nsize = "30cm"\nmasks = "None"')
    (task,) = plan_tasks([plan], tmp_path, {"triangles": "5k"})
    assert task.settings == Settings(quality="draft", size=0.3, masks="none", triangles=5000)
    plan.write_text("a = " + "[" * 5000 + "]" * 5000)
    with pytest.raises(Refusal, match="cannot be read as TOML"):
        plan_tasks([plan], tmp_path, {})
