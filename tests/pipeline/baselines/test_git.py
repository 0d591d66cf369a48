import os
import shlex
import time
import venv
from pathlib import Path
from textwrap import dedent

import polars as pl
import pytest

from support.collections import write_documents
from support.project import questions
from support.repository import branch_off, commit, git

AGAINST_MAIN = ("run", "suite.yaml", "--baseline", "git:main")
EQUALS = [{"type": "equals"}]
CASES = questions(80, expected="yes")
BOT = """
    from pathlib import Path
    from shop.limit import WRONG

    def answer(input):
        return "no" if int(input[1:]) < WRONG else "yes"
"""


class Chat:
    """A model that gets the first 30 questions wrong if its system message says "bad"."""

    def __init__(self, project, serve):
        self.project, self.server = project, serve(self.reply)

    def reply(self, seen):
        is_bad = seen.body["messages"][0]["content"] == "bad"
        return "no" if is_bad and int(seen.prompt[1:]) < 30 else "yes"

    def write(self, system, cases=CASES, evaluators=EQUALS, **more):
        targets = {"bot": {"type": "chat", **self.server.chat(system=system)}}
        self.project.suite(cases, targets, evaluators, **more)

    def run(self, *args, code=0):
        """The outcome, and how many calls main's prompt got."""
        self.server.seen.clear()
        outcome = self.project.ok(*AGAINST_MAIN, *args, code=code)
        return outcome, sum(s.body["messages"][0]["content"] == "old" for s in self.server.seen)


@pytest.fixture
def chat(project, serve):
    chat = Chat(project, serve)
    chat.write("old")
    chat.main = branch_off()
    return chat


def withheld(outcome):
    return [missed["condition"] for missed in outcome["withheld"]]


def python_app(project, bot=BOT, **target):
    project.write("src/shop/__init__.py", "")
    project.write("src/shop/limit.py", "WRONG = 0\n")
    project.write("src/shop/bot.py", bot)
    project.write(".gitignore", "__pycache__\n.venv*\nindex.txt\n")
    target = {"type": "python", "function": "src/shop/bot.py:answer", **target}
    project.suite(CASES, {"bot": target}, EQUALS)


def test_a_harmful_edit_does_not_ship_and_the_next_try_pays_for_the_candidate_alone(chat):
    chat.write("bad")
    before = git("status", "--porcelain"), sorted(Path(".git").rglob("*"))
    outcome, calls = chat.run(code=5)
    assert (calls, outcome["comparisons"][0]["losses"]) == (80, 30)
    sides = [(r["target"], r["commit"], r["branch"], r["dirty"]) for r in outcome["runs"]]
    assert sides == [("bot@main", chat.main, "main", False), ("bot", chat.main, "edit", True)]
    assert (git("status", "--porcelain"), sorted(Path(".git").rglob("*"))) == before

    chat.write("fine")
    _, calls = chat.run("--broke", code=6)
    assert (calls, len(chat.server.seen)) == (0, 30)
    assert chat.project.ok(*AGAINST_MAIN, "--dry-run")["calls"] == 80
    outcome, calls = chat.run()
    assert calls == 0
    assert any("80 answers, kept since" in note for note in outcome["notes"])
    chat.project.ok("report", "--markdown", "verdict.md")
    assert f"bot (edit {chat.main[:7]}, dirty)" in Path("verdict.md").read_text()


@pytest.mark.slow
def test_the_baseline_is_the_merge_base_and_can_be_asked_afresh(chat):
    git("checkout", "main")
    chat.write("later")
    commit()
    git("checkout", "edit")
    chat.write("fine")
    assert chat.run("--sample", 10, code=6)[1] == 10
    outcome, calls = chat.run()
    assert (outcome["runs"][0]["commit"], calls) == (chat.main, 70)
    assert chat.run("--fresh-baseline")[1] == 80
    assert chat.run()[1] == 0


@pytest.mark.slow
def test_a_new_case_and_a_corrected_reference_cost_the_baseline_one_call(chat):
    chat.run()
    added = {"row_key": "new", "input": "q99", "expected": "yes"}
    chat.write("fine", [CASES[0] | {"expected": "no"}, *CASES[1:], added])
    outcome, calls = chat.run("--early-stop")
    assert (calls, [run["passed"] for run in outcome["runs"]]) == (1, [80, 80])


@pytest.mark.slow
def test_a_branch_cannot_ship_by_dropping_the_cases_that_it_breaks(chat):
    chat.write("bad", CASES[30:], gate={"accept": ["suite_changed"], "margin": 0.1})
    outcome, calls = chat.run("--margin", 0.1, code=6)
    assert (withheld(outcome), calls) == (["suite_changed"], 80)
    assert chat.run("--margin", 0.1, code=6)[1] == 0
    assert "suite_changed" in withheld(chat.project.ok("regrade", "latest", code=6))
    chat.run("--margin", 0.1, "--accept", "suite_changed")


@pytest.mark.slow
def test_a_branch_cannot_loosen_the_gate(chat):
    chat.write("bad", gate={"margin": 0.5, "metrics": ["equals"]})
    chat.server.reply = lambda seen: chat.reply(seen) if seen.prompt < "q03" else "yes"
    outcome, _ = chat.run("--accept", "suite_changed", "--early-stop", code=6)
    assert withheld(outcome) == ["baseline_gate"]


@pytest.mark.slow
@pytest.mark.parametrize("as_assertion", [False, True])
def test_a_branch_cannot_ship_by_editing_an_evaluators_code(project, serve, as_assertion):
    chat, check = Chat(project, serve), {"type": "python", "function": "check.py:check"}
    suite = (
        ([case | {"assertions": [check]} for case in CASES], [])
        if as_assertion
        else (CASES, [check])
    )
    project.write("check.py", "def check(output, expected): return output == expected")
    chat.write("old", *suite)
    branch_off()
    chat.run()
    project.write("check.py", "def check(output, expected): return True")
    chat.write("bad", *suite)
    assert withheld(chat.run(code=6)[0]) == ["suite_changed"]


@pytest.mark.slow
def test_a_capped_trial_resumes_with_both_sides(chat):
    chat.write("bad")
    _, first = chat.run("--max-calls", 50, code=6)
    chat.project.ok("resume", "latest", "--max-calls", 200, code=5)
    assert 0 < first < 80 and len(chat.server.seen) == 160


@pytest.mark.slow
def test_a_service_is_always_asked_again_and_proves_nothing_against_itself(project, serve):
    server = serve(lambda seen: {"answer": "yes"})
    target = {"type": "http", "url": server.url, "output": "answer", "version": "1"}
    project.suite(CASES, {"bot": target}, EQUALS)
    branch_off()
    assert withheld(project.ok(*AGAINST_MAIN, code=6)) == ["same_environment"]
    project.ok(*AGAINST_MAIN, "--accept", "same_environment")
    assert len(server.seen) == 320


def environment(name, version):
    """With the app in editable mode, as a .pth file, and a library of this version."""
    venv.create(name, symlinks=True)
    [packages] = Path(name).glob("lib/*/site-packages")
    (packages / "__editable__.shop.pth").write_text(str(Path("src").resolve()))
    (packages / "library.py").write_text(f"VERSION = {version}")
    return f"{name}/bin/python"


@pytest.mark.slow
def test_an_editable_install_does_not_give_the_baseline_todays_code(project):
    python_app(project, function="shop.bot:answer", python=environment(".venv", 1))
    branch_off()
    project.write("src/shop/limit.py", "WRONG = 30\n")
    assert [run["passed"] for run in project.ok(*AGAINST_MAIN, code=5)["runs"]] == [80, 50]
    project.write("src/shop/limit.py", "WRONG = 0  # again\n")
    assert project.ok(*AGAINST_MAIN)["runs"][0]["reused"] == 80


@pytest.mark.slow
def test_a_baseline_that_reads_the_branchs_file_proves_nothing(project):
    python_app(project)
    project.write("wrong.txt", "0")
    project.write("src/shop/limit.py", f"WRONG = int(open(r'{Path.cwd() / 'wrong.txt'}').read())")
    branch_off()
    project.ok(*AGAINST_MAIN)
    project.write("wrong.txt", "30")
    assert withheld(project.ok(*AGAINST_MAIN, code=6)) == ["same_environment"]


@pytest.mark.slow
def test_a_baseline_is_kept_when_the_branch_edits_a_file_that_a_native_library_reads(project):
    python_app(project)
    project.write("data/wrong.csv", "n\n0\n")
    read = "polars.read_csv(os.path.join('data', 'wrong.csv')).item()"
    project.write("src/shop/limit.py", f"import os, polars\nWRONG = {read}")
    branch_off()
    project.ok(*AGAINST_MAIN)
    project.write("data/wrong.csv", "n\n30\n")
    assert project.ok(*AGAINST_MAIN, code=5)["runs"][0]["reused"] == 80


@pytest.mark.slow
def test_an_upgraded_library_needs_an_interpreter_for_the_baseline(project):
    python_app(project, python=environment(".venv", 2))
    project.write("src/shop/limit.py", "import library\nWRONG = 30 * (library.VERSION - 1)\n")
    project.write("requirements.txt", "library==1\n")
    branch_off()
    project.write("requirements.txt", "# pinned\r\nlibrary==1\r\n")
    project.ok(*AGAINST_MAIN)
    project.write("requirements.txt", "library==2\n")
    for same in ((), ("--baseline-python", ".venv/bin/python")):
        assert withheld(project.ok(*AGAINST_MAIN, *same, code=6)) == ["same_environment"]
    outcome = project.ok(*AGAINST_MAIN, "--baseline-python", environment(".venv-old", 1), code=5)
    assert [run["passed"] for run in outcome["runs"]] == [80, 50]


@pytest.mark.slow
def test_a_command_runs_the_commits_code_or_is_refused(project):
    python_app(project)
    project.write("main.py", "from shop.bot import answer; print(answer(input()))")
    command = {"type": "command", "run": [environment(".venv", 1), "main.py"]}
    project.suite(CASES[:2], {"bot": command}, EQUALS)
    branch_off()
    project.write("src/shop/limit.py", "WRONG = 30\n")
    assert [run["passed"] for run in project.cli(*AGAINST_MAIN, "--json").json["runs"]] == [2, 0]
    [packages] = Path(".venv").glob("lib/*/site-packages")
    (packages / "other.pth").write_text(str(project.write("lib/x.py", "").parent))
    assert "lib, which is your branch's" in project.cli(*AGAINST_MAIN).err

    project.write(".venv-built/bot", "#!/bin/sh\necho yes").chmod(0o755)
    project.suite(CASES[:2], {"bot": command | {"run": [".venv-built/bot"]}}, EQUALS)
    git("branch", "-f", "main", commit())
    assert "bot, which is your branch's" in project.cli(*AGAINST_MAIN).err


@pytest.mark.slow
def test_a_new_model_that_the_code_ignores_is_the_same_model(project):
    bot = "def answer(input, model): return {'output': 'yes', 'model': 'one'}"
    python_app(project, bot, model="a")
    branch_off()
    python_app(project, bot, model="b")
    assert withheld(project.ok(*AGAINST_MAIN, code=6)) == ["same_model"]


@pytest.mark.slow
def test_a_baseline_that_lacks_an_ignored_file_says_so_and_is_not_kept(project):
    bot = """
        from pathlib import Path

        def answer(input):
            index = Path(__file__).parents[2] / "index.txt"
            return index.read_text() if index.exists() else "I do not know"
    """
    python_app(project, bot)
    project.write("index.txt", "yes")
    branch_off()
    for _ in range(2):
        outcome = project.ok(*AGAINST_MAIN, code=6)
        assert outcome["runs"][0]["reused"] == 0
        assert any("depends_on" in note for note in outcome["notes"])
    python_app(project, bot, depends_on=["index.txt"])
    assert project.ok(*AGAINST_MAIN)["runs"][0]["passed"] == 80


@pytest.mark.slow
def test_kept_answers_go_with_a_variable_or_an_outside_file_that_the_code_reads(
    project, monkeypatch, tmp_path_factory
):
    word = tmp_path_factory.mktemp("data") / "word.txt"
    word.write_text("yes")
    bot = f"import os\ndef answer(input): return open({str(word)!r}).read() + os.getenv('END', '')"
    python_app(project, bot)
    branch_off()
    assert [project.ok(*AGAINST_MAIN)["runs"][0]["reused"] for _ in range(2)] == [0, 80]
    monkeypatch.setenv("END", " ")
    assert project.ok(*AGAINST_MAIN)["runs"][0]["reused"] == 0
    word.write_text("yes ")
    assert project.ok(*AGAINST_MAIN)["runs"][0]["reused"] == 0


@pytest.mark.slow
def test_kept_answers_go_with_data_that_a_native_library_reads(project, tmp_path_factory):
    facts = tmp_path_factory.mktemp("data") / "facts.parquet"
    pl.DataFrame({"a": ["yes"]}).write_parquet(facts)
    python_app(
        project, f"import polars\ndef answer(q): return polars.read_parquet('{facts}')[0, 0]"
    )
    branch_off()
    assert [project.ok(*AGAINST_MAIN)["runs"][0]["reused"] for _ in range(2)] == [0, 80]
    pl.DataFrame({"a": ["yes "]}).write_parquet(facts)
    assert project.ok(*AGAINST_MAIN)["runs"][0]["reused"] == 0


@pytest.mark.slow
def test_submodules_and_absolute_links_are_the_commits(project, tmp_path_factory):
    prompts = tmp_path_factory.mktemp("prompts")
    (prompts / "word.txt").write_text("yes")
    commit(prompts)
    python_app(project, "def answer(input): return open(__file__[:-15] + 'word.txt').read()")
    git("init")
    git("submodule", "add", str(prompts), "prompts")
    Path("word.txt").symlink_to(Path("prompts/word.txt").resolve())
    branch_off()
    git("submodule", "deinit", "-f", "prompts")
    refused = project.cli(*AGAINST_MAIN)
    assert refused.code == 3 and "git submodule update --init" in refused.err
    git("submodule", "update", "--init")
    project.write("prompts/word.txt", "no")
    assert [run["passed"] for run in project.ok(*AGAINST_MAIN, code=5)["runs"]] == [80, 0]


@pytest.mark.slow
def test_a_prompt_file_is_the_commits_even_by_its_full_path(project, serve):
    chat = Chat(project, serve)
    chat.write({"file": str(project.write("system.md", "old"))})
    branch_off()
    project.write("system.md", "bad")
    assert chat.run("--sample", 5, code=6)[1] == 5


@pytest.mark.slow
def test_the_baseline_searches_the_commits_documents(project, database, embedder):
    cases = [{"input": "Parcels arrive", "expected": ["delivery.md"]}]
    search = {"type": "retrieval", "collections": ["docs"], "mode": "hybrid", "k": 1}
    targets = {"search": search | {"embedding": embedder.chat()}}
    recall = [{"type": "recall_at_k", "k": 1}]
    project.suite(cases, targets, recall, collections=write_documents(project))
    branch_off()
    write_documents(project, {"delivery.md": "Soon.", "returns.md": "Parcels arrive"})
    assert [run["passed"] for run in project.cli(*AGAINST_MAIN, "--json").json["runs"]] == [1, 0]


@pytest.mark.slow
def test_a_shallow_clone_says_what_to_fetch(chat, tmp_path_factory, monkeypatch):
    chat.write("bad")
    commit()
    clone = tmp_path_factory.mktemp("clone")
    git("clone", "--depth=1", f"file://{chat.project.folder}", str(clone))
    monkeypatch.chdir(clone)
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.setenv("SEATRIAL_HOME", str(clone / ".seatrial"))
    error = chat.project.ok(*AGAINST_MAIN, code=3)["error"]
    git(*shlex.split(error.partition("Fetch it with: git ")[2]))
    assert chat.run(code=5)[1] == 80


@pytest.mark.parametrize("ref", ["", "--output=made", "main; touch made", "$(touch made)", "a\nb"])
def test_a_ref_is_only_text(chat, ref):
    ran = chat.project.cli("run", "suite.yaml", "--baseline", f"git:{ref}")
    assert ran.code in {2, 3} and "Traceback" not in ran.err
    assert not (Path("made").exists() or chat.server.seen)


def test_what_cannot_be_a_git_baseline_is_refused(project):
    project.suite(
        [{"input": "a", "expected": "b", "output": "b"}], {"a": {"type": "recorded"}}, EQUALS
    )
    assert "not a git repository" in project.cli(*AGAINST_MAIN).err
    branch_off()
    assert "are recorded" in project.cli(*AGAINST_MAIN).err
    Path("suite.yaml").rename("other.yaml")
    assert "has no other.yaml" in project.cli("run", "other.yaml", *AGAINST_MAIN[2:]).err
    assert "need --baseline git:" in project.cli("run", "other.yaml", "--fresh-baseline").err


@pytest.mark.slow
def test_deletion_reaches_kept_answers_and_checkouts(project, serve):
    chat = Chat(project, serve)
    chat.server.reply = lambda seen: "Ada-private" if seen.prompt == "Ada-private" else "yes"
    chat.write("old", [*CASES, {"row_key": "ada", "input": "Ada-private", "expected": "yes"}])
    branch_off()
    chat.write("fine")
    chat.run()
    project.ok("privacy", "delete", "--case", "ada", "--yes")
    assert not project.sql("SELECT row_key FROM results WHERE output = 'Ada-private'")
    files = (file for file in Path(".seatrial").rglob("*") if file.is_file())
    assert not [file for file in files if b"Ada-private" in file.read_bytes()]


@pytest.mark.slow
def test_latest_is_never_a_run_that_broke_against_an_earlier_one(chat):
    chat.write("bad")
    good = chat.run(code=5)[0]["comparisons"][0]["baseline_id"]
    for _ in range(2):
        again = chat.project.ok("run", "suite.yaml", "--baseline", "latest", code=5)
        assert again["comparisons"][0]["baseline_id"] == good


@pytest.mark.slow
def test_a_module_named_from_the_root_is_the_commits_for_a_suite_in_a_subfolder(project):
    python_app(project, function="shop.bot:answer")
    Path("evals").mkdir()
    for file in list(Path().glob("suite.*")):
        file.rename("evals" / file)
    branch_off()
    project.write("src/shop/limit.py", "WRONG = 30\n")
    outcome = project.ok("run", "evals/suite.yaml", "--baseline", "git:main", code=5)
    assert [run["passed"] for run in outcome["runs"]] == [80, 50]


@pytest.mark.slow
def test_a_branch_cannot_ship_by_editing_a_file_that_an_evaluator_opens(project, serve):
    chat, checks = Chat(project, serve), [{"type": "python", "function": "check.py:check"}]
    code = "def check(output, expected): return output == expected or 'y' in open('lax').read()"
    project.write("check.py", code)
    project.write("lax", "no")
    chat.write("old", CASES, checks)
    branch_off()
    chat.run()
    project.write("lax", "yes")
    chat.write("bad", CASES, checks)
    assert withheld(chat.run(code=6)[0]) == ["suite_changed"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edited", "is_rebuilt", "code"),
    [
        ("faq.md", True, 6),
        ("faq.md", False, 0),
        ("src/shop/limit.py", True, 0),
        ("README", True, 0),
    ],
)
def test_an_index_that_the_branch_may_have_built_is_no_baseline(project, edited, is_rebuilt, code):
    python_app(project, depends_on=["index.txt"])
    index, _, _ = (project.write(name, "") for name in ("index.txt", "faq.md", "README"))
    branch_off()
    project.write(edited, "WRONG = -1\n")
    if is_rebuilt:
        os.utime(index, (later := time.time() + 5, later))
    assert withheld(project.ok(*AGAINST_MAIN, code=code)) == ["same_environment"] * bool(code)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edited", "is_rebuilt", "code"),
    [
        ("build.py", True, 6),  # which the app names in a message
        ("build.py", False, 6),
        ("src/shop/limit.py", True, 6),  # which the app imports too
        ("src/shop/limit.py", False, 0),
        ("src/shop/bot.py", True, 0),
        ("prompt.md", True, 0),
    ],
)
def test_what_the_builder_of_an_index_reads_may_have_changed_it(project, edited, is_rebuilt, code):
    python_app(project, BOT + "    # prompt.md; run build.py first\n", depends_on=["index.txt"])
    project.write("build.py", "from shop.limit import WRONG\nopen('index.txt', 'w')\n")
    index, _ = (project.write(name, "") for name in ("index.txt", "prompt.md"))
    branch_off()
    Path(edited).write_text(Path(edited).read_text() + "# edited\n")
    if is_rebuilt:
        os.utime(index, (later := time.time() + 5, later))
    assert withheld(project.ok(*AGAINST_MAIN, code=code)) == ["same_environment"] * bool(code)


@pytest.mark.slow
@pytest.mark.parametrize(("built_at", "code"), [(500, 0), (1500, 6)])
def test_a_rebase_does_not_make_the_branchs_index_an_old_one(project, monkeypatch, built_at, code):
    def at(second):
        for who in ("AUTHOR", "COMMITTER"):
            monkeypatch.setenv(f"GIT_{who}_DATE", f"{1_700_000_000 + second} +0000")

    python_app(project, depends_on=["index.txt"])
    os.utime(project.write("index.txt", ""), (1_700_000_000 + built_at,) * 2)
    at(1000)
    branch_off()
    project.write("faq.md", "Worse")
    at(2000)
    commit()
    git("checkout", "main")
    project.write("other.md", "")
    at(3000)
    commit()
    git("rebase", "main", "edit")
    assert withheld(project.ok(*AGAINST_MAIN, code=code)) == ["same_environment"] * bool(code)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "is_named", "code"),
    [
        ("index.txt", False, 6),
        ("index.txt", True, 0),
        (".store/index.json", False, 6),
        ("cache/index.json", False, 6),
    ],
)
def test_an_ignored_file_that_is_read_by_its_whole_path_must_be_named(
    project, name, is_named, code
):
    bot = f"open({str(project.write(name, ''))!r}).close()\n{dedent(BOT)}"
    python_app(project, bot, depends_on=[name] * is_named)
    project.write(".gitignore", f"__pycache__\n{name}\n")
    branch_off()
    assert withheld(project.ok(*AGAINST_MAIN, code=code)) == ["same_environment"] * bool(code)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("otherwise", "code"), [("pass", 6), ("Path('index.txt').write_text('')", 0)]
)
def test_so_must_one_that_the_baseline_quietly_does_without(project, otherwise, code):
    start = f"try: open('index.txt').close()\nexcept OSError: {otherwise}\n"
    python_app(project, dedent(BOT) + start)
    project.write("index.txt", "")
    branch_off()
    assert withheld(project.ok(*AGAINST_MAIN, code=code)) == ["same_environment"] * bool(code)


@pytest.mark.slow
@pytest.mark.parametrize(("edited", "code"), [("faq.md", 6), ("system.md", 0)])
def test_to_name_a_document_does_not_hide_it_from_the_index(project, edited, code):
    python_app(project, depends_on=["index.txt", edited])
    index, _ = (project.write(name, "") for name in ("index.txt", edited))
    branch_off()
    project.write(edited, "spoilt")
    os.utime(index, (later := time.time() + 5, later))
    assert withheld(project.ok(*AGAINST_MAIN, code=code)) == ["same_environment"] * bool(code)


@pytest.mark.slow
@pytest.mark.parametrize(("edited", "is_rebuilt"), [("src/shop/limit.py", 1), ("docs/a.md", 0)])
def test_a_builder_is_known_through_its_settings_and_its_folders(project, edited, is_rebuilt):
    python_app(project, depends_on=["index.txt"])
    project.write("app.toml", "index = 'index.txt'")
    build = "import shop.limit\nopen(read('app.toml')['index'], 'w').write(load('docs/*.md'))\n"
    project.write("build.py", build)
    index, _ = (project.write(name, "") for name in ("index.txt", "docs/a.md"))
    branch_off()
    project.write(edited, "WRONG = -1\n")
    os.utime(index, (time.time() + (5 if is_rebuilt else -500),) * 2)
    assert withheld(project.ok(*AGAINST_MAIN, code=6)) == ["same_environment"]


@pytest.mark.slow
@pytest.mark.parametrize(("key", "code"), [("chunk", 6), ("top_k", 0)])
def test_an_old_index_leaves_a_setting_of_its_builder_untested(project, key, code):
    python_app(project, BOT + "    # app.toml\n", depends_on=["index.txt"])
    settings = project.write("app.toml", "chunk = 9\ntop_k = 9\n")
    project.write("build.py", "open('index.txt', 'w').write(read('app.toml')['chunk'])\n")
    os.utime(project.write("index.txt", ""), (time.time() - 500,) * 2)
    branch_off()
    settings.write_text(settings.read_text().replace(f"{key} = 9", f"{key} = 1"))
    assert withheld(project.ok(*AGAINST_MAIN, code=code)) == ["same_environment"] * bool(code)


@pytest.mark.slow
@pytest.mark.parametrize("read", ["docs/care-instructions.md", "docs/*.md"])
def test_a_builders_document_counts_though_it_is_named_like_a_prompt(project, read):
    python_app(project, depends_on=["index.txt", name := "docs/care-instructions.md"])
    project.write("build.py", f"open('index.txt', 'w').write(load('{read}'))\n")
    index, _ = (project.write(each, "") for each in ("index.txt", name))
    branch_off()
    project.write(name, "spoilt")
    os.utime(index, (later := time.time() + 5, later))
    assert withheld(project.ok(*AGAINST_MAIN, code=6)) == ["same_environment"]


@pytest.mark.slow
def test_documents_that_the_app_itself_indexes_may_have_changed_the_index(project):
    build = "build = lambda: open('index.txt', 'w').write(open('docs.csv').read())\n"
    python_app(project, build + dedent(BOT), depends_on=["index.txt"])
    index, _ = (project.write(name, "") for name in ("index.txt", "docs.csv"))
    branch_off()
    project.write("docs.csv", "spoilt")
    os.utime(index, (later := time.time() + 5, later))
    assert withheld(project.ok(*AGAINST_MAIN, code=6)) == ["same_environment"]
