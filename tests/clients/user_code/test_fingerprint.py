import pytest

from seatrial.clients.user_code.fingerprint import function_fingerprint


def of_cell(source, file="<cell 1>"):
    """The fingerprint of `f` in a notebook cell, which has no source file."""
    names = {"__name__": "__main__"}
    exec(compile(source, file, "exec"), names)
    return function_fingerprint(names["f"])


# Each differs when @ is 1 and when it is 2.
REACHED = {
    "a constant": "f = lambda x: x + @",
    "a default": "def f(x, n=@): return x + n",
    "a keyword default": "def f(x, *, n=@): return x + n",
    "a closure": "f = (lambda n: lambda x: x + n)(@)",
    "a global": "N = @\nf = lambda x: x + N",
    "a global in a comprehension": "N = @\nf = lambda x: [N for _ in x]",
    "nested data": "C = {'a': [{@}]}\nf = lambda x: C['a']",
    "a list also appended to": "L = [@]\ndef f(x):\n L.append(x)\n return L[0]",
    "a helper": "def g(): return @\nf = lambda x: g()",
    "mutual recursion": "def g(x): return f(x - @)\ndef f(x): return g(x)",
    "a cached helper": "from functools import cache\n@@cache\ndef g(): return @\nf = lambda x: g()",
    "a library's decorator": "import contextlib\n@@contextlib.contextmanager\ndef f(x): yield @",
    "a partial": "from functools import partial\nf = partial(lambda x, n: n, n=@)",
    "a pattern": "import re\nP = re.compile('a' * 300 + '@')\nf = lambda x: P.match(x)",
    "a builtin's method": "f = 'a@'.startswith",
    "a method's object": "class B:\n def a(s, x): return s._n\nb = B(); b._n = @\nf = b.a",
    "another method": "class B:\n def a(s, x): return s.b()\n def b(s): return @\nf = B().a",
    "a base class": "class A:\n N = @\nclass B(A):\n def __call__(s, x): return s.N\nf = B()",
    "a property": "class B:\n @@property\n def n(s): return @\n def __call__(s, x): ...\nf = B()",
    "slots": "class B:\n __slots__ = ('n',)\n def __call__(s, x): ...\nf = B(); f.n = @",
    "a library object's setting": "import argparse\nA = argparse.Namespace(n=@)\nf = lambda x: A.n",
    "a library object's data": "import types\nA = types.SimpleNamespace(n=[@])\nf = lambda x: A.n",
    "a frame": "import polars\nD = polars.DataFrame({'a': [@]})\nf = lambda x: D['a']",
    "an array": "import numpy\nD = numpy.array([@])\nf = lambda x: D[0]",
    "a pydantic model": "import pydantic\nclass f(pydantic.BaseModel):\n n: int = @",
    "a module's value": "import types\nm = types.ModuleType('m'); m.N = @\nf = lambda x: m.N",
}


@pytest.mark.parametrize("source", REACHED.values(), ids=REACHED)
def test_it_changes_with_what_the_function_reaches(source):
    one, two = ("@".join(p.replace("@", n) for p in source.split("@@")) for n in "12")
    assert of_cell(one) == of_cell(one, "<cell 9>") != of_cell(two)


@pytest.mark.parametrize(
    "source",
    [
        "# @\n" + "\n" * 3 + "f = lambda x: x",
        "N = @\nf = lambda x: x",
        "log = [@]\ndef f(x): log.append(x)",
        "def other(): return @\nf = lambda x: x",
    ],
)
def test_it_ignores_what_decides_nothing(source):
    assert of_cell(source.replace("@", "1")) == of_cell("\n\n" + source.replace("@", "2"))


def test_it_follows_an_import_inside_the_function(project, monkeypatch):
    monkeypatch.syspath_prepend(project.write("late_prompts.py", "N = 1").parent)
    source = "def f(x):\n from late_prompts import N\n return N"
    before = of_cell(source)
    project.write("late_prompts.py", "N = 2")
    assert of_cell(source) != before


def test_it_is_the_same_in_every_process(project):
    script = """
        import dataclasses, enum, json, logging, threading, pydantic
        from seatrial.clients.user_code.fingerprint import function_fingerprint
        WORDS, LOCK, LOG = {"a", "b", "c"}, threading.Lock(), logging.getLogger("a")
        class Tone(enum.Enum):
            DRY = 1
        class Reply(pydantic.BaseModel):
            text: str = pydantic.Field("", max_length=9)
        @dataclasses.dataclass
        class Config:
            tone: Tone = Tone.DRY
            tags: list = dataclasses.field(default_factory=list)
        def f(x, config=Config()):
            return x in {"d", "e", "f"} or (WORDS, LOCK, LOG, json, Reply(), Tone, Config)
        print(function_fingerprint(f))
    """
    assert len({project.python(script) for _ in range(3)}) == 1
