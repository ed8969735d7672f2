"""Files and variables that a step reads without declaring them."""

import shutil
import sqlite3
import sysconfig
from contextlib import closing

import pytest

from editing_support import MODEL, Small
from scons_mlir.engine.history import History
from scons_mlir.workbench.stub import Stub
from support import TOOLCHAINS, Executable, Project, stages_run, tool

IMPORTS = "import concurrent.futures, ctypes, importlib, os, sqlite3, subprocess"
WAYS_TO_READ = {
    "open": "open('data').read()",
    "thread": "concurrent.futures.ThreadPoolExecutor().submit(Path('data').read_text).result()",
    "process": "subprocess.check_output('cat data', shell=True, text=True)",
    "process without variables": "subprocess.check_output(['/bin/cat', 'data'], env={}).decode()",
    "process that clears them": "subprocess.getoutput('env -i /bin/cat data')",
    "libc": "(b := ctypes.create_string_buffer(9), c := ctypes.CDLL(None),"
    " c.read(c.open(b'atad'[::-1], 0), b, 8))[0].value.decode()",
}


def reading(root, expression):
    return Small(root, IMPORTS, f"stage(function=lambda job: job.output.write_text({expression}))")


def is_up_to_date(project, **options):
    return project.try_scons("-q", "out.txt", **options).returncode == 0


@pytest.mark.parametrize("way", WAYS_TO_READ)
def test_a_python_stage_follows_a_file_that_it_reads(tmp_path, way):
    project = reading(tmp_path, WAYS_TO_READ[way])
    project.follows("data")
    project.write("unrelated", "")
    assert is_up_to_date(project)


def test_another_checkout_gets_the_output_of_its_own_files(tmp_path):
    for name, word, how in (("a", "one", "s)"), ("b", "three", "s)"), ("c", "one", "(cached)")):
        project = reading(tmp_path / name, "open('data').read()")
        project.write("data", word)
        assert project.scons(f"cache={tmp_path / 'cache'}", "out.txt").stdout.endswith(f"{how}\n")
        assert (project.root / "out.txt").read_text() == word


def test_equal_stages_in_two_folders_read_their_own_files(tmp_path):
    read = "lambda job: job.output.write_text(job.source.with_name('data').read_text())"
    steps = f"env.MlirStage(f'{{n}}.txt', f'{{n}}/in', Stage('s', function={read}, toolchain=None))"
    project = Small(tmp_path, f"for n in 'ab': {steps}")
    for name in "ab":
        project.write(f"{name}/in", "")
        project.write(f"{name}/data", name)
        assert project.output(name=f"{name}.txt") == name


@pytest.mark.parametrize("test", ["Path('d/new').exists()", "bool([*Path('d').glob('n*')])"])
def test_a_python_stage_follows_a_file_that_it_looks_for(tmp_path, test):
    project = reading(tmp_path, f"str({test})")
    project.write("d/other", "")
    assert project.output() == "False"
    project.write("d/new", "")
    assert project.output() == "True"


@pytest.mark.parametrize(
    "read",
    [
        "open(os.open('data', 0, dir_fd=os.open('d', 0))).read()",
        "(os.link('d/data', 'x'), open('x').read(), os.remove('x'))[1]",
    ],
)
def test_a_python_stage_follows_a_file_that_it_opens_by_another_name(tmp_path, read):
    reading(tmp_path, read).follows("d/data")


def test_a_python_stage_follows_a_folder_of_the_users_under_build(tmp_path):
    project = reading(tmp_path, "str(len([*Path('build').rglob('*.npy')]))")
    for count in "12":
        project.write(f"build/mine/{count}.npy", "")
        assert project.output() == count
    assert is_up_to_date(project)


def test_a_python_stage_follows_a_database(tmp_path):
    project = reading(tmp_path, "sqlite3.connect('db').execute('select * from t').fetchone()[0]")
    for word in ("one", "three"):
        with closing(sqlite3.connect(tmp_path / "db")) as database:
            database.executescript(f"drop table if exists t; create table t as select '{word}'")
        assert project.output() == word


def test_a_database_with_a_log_is_followed_while_it_stays_open(tmp_path):
    keep = "vars(sqlite3).setdefault('kept', sqlite3.connect('db'))"
    project = reading(tmp_path, f"{keep}.execute('select * from t').fetchone()[0]")
    with closing(sqlite3.connect(tmp_path / "db")) as database:
        database.executescript("pragma journal_mode=wal; create table t as select 'one'")
    assert project.output() == "one" and is_up_to_date(project)
    with closing(sqlite3.connect(tmp_path / "db")) as database:
        database.executescript("update t set \"'one'\" = 'three'")
        assert project.output() == "three"


def test_a_python_stage_follows_a_database_that_sqlite_attaches(tmp_path):
    attached = """sqlite3.connect(':memory:').execute("attach 'd' || 'b' as other")"""
    project = reading(tmp_path, f"{attached}.execute('select * from t').fetchone()[0]")
    for word in ("one", "three"):
        with closing(sqlite3.connect(tmp_path / "db")) as database:
            database.executescript(f"drop table if exists t; create table t as select '{word}'")
        assert project.output() == word


def test_attaching_runs_in_every_build_where_sqlite_is_part_of_python(tmp_path):
    project = Small(
        tmp_path,
        "import sqlite3; sys.builtin_module_names += ('_sqlite3',)",
        "def f(job): sqlite3.connect('').execute('attach db as other'); job.output.touch()",
        "stage(function=f)",
    )
    assert "has SQLite built in" in project.scons("cache=off", "out.txt").stderr


EXTENSION = """
#include <Python.h>
#include <pthread.h>
static char word[9];
static void *load(void *_) { fscanf(fopen(getenv("NAME") ?: "data", "r"), "%8s", word); return 0; }
static PyObject *get(PyObject *self, PyObject *_) {
  pthread_t thread;
  HOW;
  return PyUnicode_FromString(word);
}
static PyMethodDef methods[] = {{"get", get, METH_NOARGS}, {0}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "words", 0, -1, methods};
PyObject *PyInit_words(void) { return PyModule_Create(&module); }
"""


def with_extension(root, how, early=""):
    project = Small(
        root,
        early,
        "def f(job): import words; job.output.write_text(words.get())",
        "stage(function=f)",
    )
    flags = ["-shared", "-Wl,-z,now", f"-I{sysconfig.get_path('include')}", f"-DHOW={how}"]
    clang(project, EXTENSION, *flags, "-o", "words.so")
    return project


@pytest.mark.parametrize(
    "how, early",
    [
        ("load(0)", ""),
        ("pthread_create(&thread, 0, load, 0); pthread_join(thread, 0)", "import words"),
    ],
)
def test_a_python_stage_follows_what_an_extension_module_reads(tmp_path, how, early):
    project = with_extension(tmp_path, how, early)
    project.follows("data")
    assert is_up_to_date(project)
    project.follows("other", environment={"NAME": "other"})


def test_a_stage_whose_extension_module_starts_a_process_runs_in_every_build(tmp_path):
    project = with_extension(tmp_path, 'fscanf(popen("cat data", "r"), "%8s", word)')
    project.follows("data")
    assert "compiled code starts /bin/sh" in project.scons("cache=off", "out.txt").stderr


@pytest.mark.parametrize(
    "fields",
    [
        "tool='./static', files=['in.txt']",
        "tool='./script'",
        "tool='/usr/bin/env', arguments=['PATH=/bin:.', 'static']",
        "files=['static'], function=lambda job: job.output.write_bytes(job.run(job.files[0]))",
    ],
)
def test_a_stage_that_starts_a_static_program_runs_in_every_build(tmp_path, fields):
    project = Small(tmp_path, f"stage({fields})")
    project.write("script", "#!/bin/sh\n./static").chmod(0o755)
    main = 'int main() { char w[9]; write(1, w, read(open("data", 0), w, 9)); }'
    clang(project, f"#include <fcntl.h>\n#include <unistd.h>\n{main}", "-static", "-o", "static")
    project.follows("data")
    assert (
        "every build: static is linked statically" in project.scons("cache=off", "out.txt").stderr
    )


def test_a_stage_depends_on_the_systems_settings_and_programs(tmp_path):
    read = "open('/etc/passwd').read() + subprocess.getoutput('/bin/true')"
    reading(tmp_path, read).output()
    assert {"/etc/passwd", "/bin/true"} <= {*History(tmp_path).stamp(tmp_path / "out.txt").found}


def test_a_python_stage_follows_a_module_that_it_finds_itself(tmp_path):
    found = "(sys.path.append('far'), importlib.import_module('words'))[1].WORD"
    reading(tmp_path, found).follows("far/words.py", "WORD = '{}'")


KEPT_BY_A_MODULE = {
    "on import": ("", "WORD = read()\ndef word(): return WORD"),
    "cache": ("import words", "word = functools.cache(read)"),
    "filled early": ("import words; words.word()", "word = functools.lru_cache(4)(read)"),
    "dict": ("import words", "m = {}\ndef word(): return m.get(0) or m.setdefault(0, read())"),
    "pool": (
        "import words",
        "p = ThreadPoolExecutor(1)\ndef word(): return p.submit(read).result()",
    ),
}


@pytest.mark.parametrize("way", KEPT_BY_A_MODULE)
def test_what_a_module_keeps_counts_for_each_stage(tmp_path, way):
    early, code = KEPT_BY_A_MODULE[way]
    project = Small(
        tmp_path,
        early,
        "def f(job): import words; job.output.write_text(words.word())",
        "env.Requires(stage(function=f), stage('first.txt', function=lambda job: f(job)))",
    )
    start = "import functools\nfrom concurrent.futures import ThreadPoolExecutor"
    project.write("words.py", f"{start}\ndef read(): return open('data').read()\n{code}")
    project.follows("data")
    assert is_up_to_date(project)


def two_stages(root, code):
    """Both are signed before either calls `word`, and then they take turns."""
    return Small(
        root,
        "import ctypes, functools, threading",
        "threading.both, lock = threading.Barrier(2, timeout=20), threading.Lock()",
        code,
        "def f(job):",
        "    threading.both.wait()",
        "    with lock: job.output.write_text(word())",
        "stage(function=f), stage('other.txt', function=lambda job: f(job))",
    )


def both_follow(project, write):
    for word in ("one", "three"):
        write(word)
        project.scons("cache=off", "-j2", "out.txt", "other.txt")
        assert {(project.root / name).read_text() for name in ("out.txt", "other.txt")} == {word}
    assert project.try_scons("-q", "out.txt", "other.txt").returncode == 0


@pytest.mark.parametrize(
    "code",
    [
        "@functools.cache\ndef word(): return open('data').read()",
        "m = {}\ndef word(): return m.get(0) or m.setdefault(0, open('data').read())",
        "def word(): sys.path.append('far'); import words; return words.WORD",
    ],
)
def test_what_one_stage_loads_counts_for_one_that_runs_beside_it(tmp_path, code):
    project = two_stages(tmp_path, code)
    project.write("far/words.py", "WORD = open('data').read()")
    both_follow(project, lambda word: project.write("data", word))


CALLS_LIBRARY = """
def word():
    get = ctypes.CDLL('./libouter.so').get
    get.restype = ctypes.c_char_p
    return get().decode()
"""


def test_what_a_library_keeps_counts_for_each_stage(tmp_path):
    project = two_stages(tmp_path, CALLS_LIBRARY)
    get = 'char w[9]; char *get() { if (!*w) fscanf(fopen("data", "r"), "%8s", w); return w; }'
    clang(project, f"#include <stdio.h>\n{get}", "-shared", "-o", "libouter.so")
    both_follow(project, lambda word: project.write("data", word))


def test_what_a_librarys_constructor_reads_counts(tmp_path):
    project = two_stages(tmp_path, CALLS_LIBRARY)
    code = """
        #include <stdio.h>
        #include <stdlib.h>
        char w[9]; char *get() { return w; }
        __attribute__((constructor)) void load() {
          fscanf(fopen(getenv("WORDS") ? getenv("WORDS") : "data", "r"), "%8s", w);
        }"""
    clang(project, code, "-shared", "-o", "libouter.so")
    both_follow(project, lambda word: project.write("data", word))
    project.write("more", "five")
    project.scons("cache=off", "-j2", "out.txt", "other.txt", environment={"WORDS": "more"})
    assert (tmp_path / "out.txt").read_text() == "five"


@pytest.mark.parametrize("early", ["", "word()"])
def test_a_library_that_another_loads_counts_for_each_stage(tmp_path, early):
    project = two_stages(tmp_path, CALLS_LIBRARY + early)

    def write(word):
        clang(project, f'char w[9] = "{word}";', "-shared", "-o", "libw.so")

    write("")
    flags = ["-shared", "-L.", "-lw", "-Wl,-rpath,$ORIGIN", "-o", "libouter.so"]
    clang(project, "extern char w[]; char *get() { return w; }", *flags)
    both_follow(project, write)


def test_stages_that_keep_nothing_follow_only_their_own_files(tmp_path):
    project = Small(
        tmp_path,
        "import numpy, sqlite3",
        "def copy(name): return lambda job: job.output.write_text(open(name).read())",
        "env.Requires(stage(function=copy('data')), stage('first.txt', function=copy('other')))",
    )
    project.write("data", ""), project.write("other", "")
    project.output()
    project.write("other", "new")
    assert stages_run(project.scons("cache=off", "out.txt")) == ["mine"]


def test_a_python_stage_follows_a_link_that_it_resolves(tmp_path):
    project = reading(tmp_path, "(Path('latest').resolve() / 'data').read_text()")
    for word in ("one", "three"):
        project.write(f"{word}/data", word)
        (tmp_path / "latest").unlink(missing_ok=True)
        (tmp_path / "latest").symlink_to(word)
        assert project.output() == word


def test_a_default_that_the_stage_writes_is_an_input(tmp_path):
    default = "Path('data').exists() or Path('data').write_text('none')"
    project = reading(tmp_path, f"({default}, open('data').read())[1]")
    assert project.output() == "none" and is_up_to_date(project)
    project.follows("data")


def test_an_absolute_path_leads_to_the_same_file_from_another_checkout(tmp_path):
    first, second = (reading(tmp_path / n, f"open('{tmp_path}/a/data').read()") for n in "ab")
    for project in (first, second):
        project.write("data", "one")
        project.scons(f"cache={tmp_path / 'cache'}", "out.txt")
    first.write("data", "three")
    assert second.output() == "three"


@pytest.mark.parametrize(
    "read",
    [
        "os.getenv('WORD', 'none')",
        "dict(os.environ).get('WORD', 'none')",
        "subprocess.getoutput('echo ${WORD:-none}')",
    ],
)
def test_a_python_stage_follows_a_variable_and_stores_no_value(tmp_path, read):
    project = reading(tmp_path, read)
    assert project.output() == "none"
    for word in ("hunter1", "hunter2"):
        assert project.output(environment={"WORD": word}) == word
    assert is_up_to_date(project, environment={"WORD": word, "OLDPWD": "/elsewhere"})
    assert not any(b"hunter" in file.read_bytes() for file in tmp_path.glob("build/.state/*"))


def test_scratch_files_and_logs_are_no_inputs(tmp_path):
    project = Small(
        tmp_path,
        IMPORTS,
        "def f(job):",
        "    Path('log').exists(), print('ran', file=open('log', 'a'))",
        "    subprocess.run('echo x > other', shell=True, env={}), open('other').read()",
        "    Path('scratch').write_text('x'), job.output.write_text(Path('scratch').read_text())",
        "stage(function=f)",
    )
    assert project.scons("cache=off", "out.txt").stderr == ""
    (tmp_path / "scratch").unlink()
    assert is_up_to_date(project)


@pytest.mark.parametrize(
    "remove",
    [
        "Path('d/db').unlink(True)",
        "shutil.rmtree('d'), os.mkdir('d')",
        "subprocess.getoutput('rm d/db')",
    ],
)
def test_a_file_that_the_stage_makes_anew_is_no_input(tmp_path, remove):
    project = Small(
        tmp_path,
        f"{IMPORTS}, shutil",
        "def f(job):",
        f"    {remove}, sqlite3.connect('d/db').execute('create table t as select random()')",
        "    job.output.write_text(open('db').read())",
        "stage(function=f)",
    )
    project.write("d/db", "old")
    project.follows("db")
    assert is_up_to_date(project)


def test_a_file_that_the_stage_reads_and_rewrites_settles(tmp_path):
    """HDF5 opens each file that it is about to replace."""
    project = reading(tmp_path, "(w := open('data').read(), Path('data').write_text('new'))[0]")
    project.write("data", "old")
    assert (project.output(), project.output()) == ("old", "new")
    assert is_up_to_date(project)


@pytest.mark.parametrize("read", ["os.getenv('WORD')", "subprocess.getoutput('echo $WORD')"])
def test_a_variable_that_the_stage_sets_is_no_change(tmp_path, read):
    project = reading(tmp_path, f"os.environ.setdefault('WORD', 'none') and {read}")
    assert project.output() == "none" and is_up_to_date(project)
    assert project.output(environment={"WORD": "one"}) == "one"


def test_a_generated_file_that_was_found_is_built_first(tmp_path):
    project = reading(tmp_path, "open('data').read()")
    with (tmp_path / "SConstruct").open("a") as file:
        file.write("\nenv.Command('data', 'data.in', Copy('$TARGET', '$SOURCE'))")
    project.write("data", "one")
    project.follows("data.in")


def test_what_cannot_be_watched_runs_in_every_build(tmp_path):
    project = reading(tmp_path, "(os.system('cp data copy'), open('copy').read())[1]")
    project.follows("data")
    assert "runs in every build: what os.system" in project.scons("cache=off", "out.txt").stderr


def test_a_tool_follows_the_files_and_libraries_that_it_loads(tmp_path):
    project = Small(tmp_path / "a project", "stage(tool='./tool')")
    project.write("tool", "#!/bin/sh\n. ./settings\nprintf $WORD").chmod(0o755)
    project.follows("settings", "WORD={}")
    main = 'int printf(const char *, ...); extern char w[]; int main() { printf("%s", w); }'
    for word in ("one", "three"):
        clang(project, f'char w[9] = "{word}";', "-shared", "-o", "libw.so")
        if word == "one":
            clang(project, main, "-L.", "-lw", "-Wl,-rpath,$ORIGIN", "-o", "tool")
        assert project.output() == word
    clang(project, f'{main} char w[] = "x";', "-static", "-o", "tool")
    project = Small(project.root, "stage(tool='./tool', files=['tool'])")
    assert project.output() == "x" and is_up_to_date(project)


def test_a_file_that_only_an_option_names_is_followed(tmp_path):
    passes = ["transform-preload-library{transform-library-paths=t}", "transform-interpreter"]
    project = Small(tmp_path, f"env.MlirOpt('out.txt', 'in.txt', {passes})")
    project.write("in.txt", MODEL)
    for name in ("cse", "canonicalize"):
        project.write(
            "t",
            f"""module attributes {{transform.with_named_sequence}} {{
              transform.named_sequence @__transform_main(%m: !transform.any_op) {{
                %f = transform.structured.match ops{{["func.func"]}} in %m
                    : (!transform.any_op) -> !transform.any_op
                transform.apply_registered_pass "{name}" to %f
                    : (!transform.any_op) -> !transform.any_op
                transform.yield
              }}
            }}""",
        )
        assert ("constant 5" in project.output()) == (name == "canonicalize")


def clang(project, source, *flags):
    sysroot = TOOLCHAINS["new"].install() / "x86_64-conda-linux-gnu/sysroot"
    flags = [f"--sysroot={sysroot}", "-fuse-ld=lld", "-w", "-fPIC", "-xc", "-", *flags]
    tool("new", "clang", *flags, input=source.encode(), cwd=project.root)


def test_a_main_follows_its_headers_and_archives(tmp_path):
    project = Project(
        tmp_path / "a project",
        """
        env.Append(CPPPATH=["early", "late"], CCFLAGS=["-include", "forced.h"], LIBPATH=["."])
        env.Append(LINKFLAGS=["-Wl,--whole-archive,whole.a,--no-whole-archive"], LIBS=[":libx.a"])
        env.MlirProgram("net", "net.mlir", main=["main.c"])
        """,
    )
    project.write("net.mlir", MODEL)
    project.write("forced.h", '#include "inner.h"')
    project.write(
        "main.c",
        """
        #include <stdio.h>
        #define HEADER "named.h"
        extern char colon, whole;
        char text[] = {INNER,
        #include HEADER
        #embed "embedded"
            ,
        #include "a/same.h"
        #include "b/same.h"
            0};
        int main(void) { printf("%s%c%c", text, colon, whole); }
        """,
    )

    def archive(name, symbol, letter):
        clang(project, f"char {symbol} = '{letter}';", "-c", "-o", "member.o")
        tool("new", "llvm-ar", "rcsD", name, "member.o", cwd=project.root)

    def printed():
        project.scons()
        return Executable(project.root / "build/net/cpu/net").run().stdout

    files = {"inner.h": "#define INNER '{}'", "late/named.h": "'{}',", "embedded": "{}"}
    for name, text in files.items():
        project.write(name, text.format("a"))
    project.write("a/same.h", "'x',"), project.write("b/same.h", "'y',")
    archive("libx.a", "colon", "a"), archive("whole.a", "whole", "a")
    assert printed() == "aaaxyaa"
    for (name, text), expected in zip(files.items(), ["baa", "bba", "bbb"], strict=True):
        project.write(name, text.format("b"))
        assert printed() == f"{expected}xyaa"
    project.write("early/named.h", "'c',")
    assert printed() == "bcbxyaa"
    project.write("a/same.h", "'y',"), project.write("b/same.h", "'x',")
    assert printed() == "bcbyxaa"
    archive("libx.a", "colon", "b")
    assert printed() == "bcbyxba"
    archive("whole.a", "whole", "b")
    assert printed() == "bcbyxbb"
    elsewhere = Project(shutil.copytree(project.root, tmp_path / "deeper/copy"))
    shutil.copy(project.root / "SConstruct", elsewhere.root)
    shutil.rmtree(elsewhere.root / "build")
    assert not {"compile", "link"} & {*stages_run(elsewhere.scons())}


@pytest.mark.parametrize("where", ["schedules/net/cpu/sizes.mlir", "far/sizes.mlir"])
def test_a_schedule_follows_what_it_imports(project, where):
    project.write_sconstruct(
        'env.MlirProgram("net", "net.mlir", schedules={"*": "schedules/net/cpu/.mine.mlir"})'
    )
    project.write("net.mlir", Stub("matmul").instantiate("matvec", "f32", [8, 40]))
    name = "sizes.mlir" if "cpu" in where else project.root / where
    project.write(
        "schedules/net/cpu/.mine.mlir",
        f"""{{% from "steps.mlir" import distribute %}}{{% from "{name}" import rows %}}
        {{{{ distribute(kernel, [rows]) }}}}""",
    )
    for rows in (2, 4):
        project.write(where, f"{{% set rows = {rows} %}}")
        assert f"tile_sizes [{rows}]" in project.scons("-s", "until=choose", "show").stdout
