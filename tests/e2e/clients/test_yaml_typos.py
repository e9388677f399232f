"""Characters that look like YAML's own are named, in specs and in configuration files."""

import subprocess

import pytest

from harness import DAEMON, cli

REST = (
    "version: 2\nbatch_size: 1\noperators:\n  - {op: random.coin_flip, outputs: x}\noutputs: [x]\n"
)


def validate(folder, text, encoding="utf-8"):
    (folder / "s.yaml").write_text(text + "\n" + REST, encoding=encoding)
    return cli("validate", folder / "s.yaml")


@pytest.mark.parametrize(
    ("text", "line", "column", "name"),
    [
        ("parameters:\n\ta: b", 2, 1, "a tab"),
        ("parameters:\n  a: b\n  \tc: d", 3, 3, "a tab"),
        ("parameters:\n\u00a0\u00a0a: b", 2, 1, "a no-break space (U+00A0)"),
        ("seed:\u00a01", 1, 6, "a no-break space"),
        ("seed: 1\u3000# One.", 1, 8, "a full-width space"),
        ("se\u200bed: 1", 1, 3, "a zero-width space"),
        ("seed: 1\n\ufefflockstep: true", 2, 1, "a byte order mark"),
        ("parameters: {\u00e9: \u201c/my data\u201d}", 1, 17, "a curly quote (U+201C)"),
        ('parameters:\n  a: "/data\u201d\n  b: "x"', 2, 12, "a curly quote (U+201D)"),
        ("```yaml", 1, 1, "a backtick"),
        ("seed\uff1a1", 1, 5, "a full-width colon"),
        ("parameters: {a: 1\uff0cb: 2}", 1, 18, "a full-width comma"),
        ("seed: \u22121", 1, 7, "a minus sign"),
        ("operators:\n  \u2013 op: flip", 2, 3, "an en dash"),
        ('parameters:\n  a: "C:\\Users\\me"', 2, 9, "a backslash"),
        ('parameters:\n  a: "D:\\train\\new"', 2, 9, "a backslash"),
        ('parameters:\n  a: "my\\data"', 2, 9, "a backslash"),
    ],
)
def test_the_character_at_fault_is_named(tmp_path, text, line, column, name):
    expected = f"s.yaml:{line}: not valid YAML: column {column} has {name}"
    assert expected in validate(tmp_path, text).stderr
    command = [DAEMON, "--check-config", "--config", tmp_path / "s.yaml"]
    assert expected in subprocess.run(command, capture_output=True, text=True).stderr


def test_so_is_one_of_windows_1252(tmp_path):
    complaint = validate(tmp_path, "seed:\u00a01", "cp1252").stderr
    assert "column 6 has a no-break space (byte 0xA0)" in complaint


def test_any_other_error_has_its_column(tmp_path):
    assert "at column 6" in validate(tmp_path, "\u00e9\u00e9: b: c").stderr


def test_names_and_comments_may_hold_any_character(tmp_path):
    values = [
        "/data/Screenshot 10.00\u202fAM.png",
        "/\u732b\uff1a\u72ac\uff0c\u9ce5/it\u2019s \u2013 ok",
        "train\uff1a1",
        "\u201cTitle\u201d of it.jpg",
        "'\u201cquoted\u201d\u00a0'",
        "'C:\\Users'",
        '"C:\\\\Users"',
        '"a\\tb"',
        "x\t# \u201cA\u00a0comment\u201d",
        "|\n    \u201cblock\u201d\u00a0",
        "it's",
    ]
    lines = "".join(f"\n  p{i}: {value}" for i, value in enumerate(values))
    result = validate(tmp_path, "\ufeffparameters:" + lines)
    assert (result.returncode, result.stderr) == (0, "")
