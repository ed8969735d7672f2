import io

import numpy as np
import pytest
import scipy.io
from numpy.testing import assert_allclose

from sparse_support import call, input_options
from support import refusal

X, Y = np.array([1.0, 10.0, 100.0]), np.zeros(3)


def file(kind, body):
    return f"%%MatrixMarket matrix {kind}\n{body}".encode()


GENERAL = file("coordinate real general", "% note\n3 3 4\n3 1 2.5\n1 2 -1e-1\n3 1 .5\n1 1 7\n")


@pytest.mark.parametrize("entry", ["csr", "csc", "dcsr", "coo"])
@pytest.mark.parametrize(
    "text",
    [
        GENERAL,
        file("coordinate real symmetric", "3 3 3\n1 1 2\n3 1 4\n3 2 5\n"),
        file("coordinate real skew-symmetric", "3 3 2\n2 1 4\n3 2 5\n"),
        file("coordinate pattern symmetric", "3 3 2\n2 2\n3 1\n"),
        file("coordinate integer general", "3 3 1\n2 3 -4\n"),
        file("coordinate real general", "3 3 0\n"),
        file("array real general", "3 3\n1\n2\n3\n4\n5\n6\n7\n8\n9\n"),
        file("array real symmetric", "3 3\n1\n2\n3\n4\n5\n6\n"),
        file("array integer skew-symmetric", "3 3\n1\n2\n3\n"),
    ],
)
def test_files_mean_what_they_mean_to_scipy(encodings, entry, text):
    expected = scipy.io.mmread(io.BytesIO(text), spmatrix=False) @ X
    assert_allclose(call(encodings("cpu"), entry, text, X, Y)[0], expected)


@pytest.mark.parametrize(
    "text",
    [
        GENERAL.replace(b"\n", b"\r\n"),
        GENERAL.replace(b"\n", b"\r"),
        b"\xef\xbb\xbf" + GENERAL.upper(),
        GENERAL.replace(b"\n", b" \n\n% more\n\t").replace(b" 7", b"\t+7."),
        GENERAL.rstrip(),
    ],
)
def test_spelling_does_not_matter(encodings, text):
    assert_allclose(call(encodings("cpu"), "csr", text, X, Y)[0], [6, 0, 3])


def test_a_dense_input_may_be_such_a_file(encodings):
    x = file("array real general", "3 1\n1\n10\n100\n")
    assert_allclose(call(encodings("cpu"), "csr", GENERAL, x, Y)[0], [6, 0, 3])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "line 1: a Matrix Market file starts with"),
        (b"\x1f\x8b\x08", "is compressed"),
        (file("coordinate complex general", ""), "line 1: the field is 'complex'"),
        (file("coordinate real general", "%\n"), "line 2: the file ends before"),
        (file("coordinate real general", "3 -3 0\n"), "line 2: the number of columns is negative"),
        (file("coordinate real symmetric", "3 4 0\n"), "line 2: a symmetric matrix must be square"),
        (file("coordinate real skew-symmetric", "3 3 1\n2 2 1\n"), "line 3: a skew-symmetric"),
        (file("coordinate pattern general", "3 3 1\n2 2 1\n"), "line 3: '1' is one item too many"),
        (file("coordinate integer general", "3 3 1\n2 2 1.5\n"), "line 3: the value '1.5' is not"),
        (GENERAL.replace(b"1 2 -", b"1 4 -"), "line 5: column 4 is outside"),
        (GENERAL.replace(b"1 2 -", b"0 2 -").replace(b"\n", b"\r\n"), "line 5: row 0 is outside"),
        (GENERAL.replace(b"1 2 -", b"9" * 30 + b" 2 -"), "line 5: the row 999"),
        (GENERAL.replace(b"2.5", b"2,5"), "line 4: the value '2,5' is not a number"),
        (GENERAL.replace(b" 2.5", b""), "line 4: the value is missing"),
        (GENERAL.replace(b"3 3 4", b"3 3 999999999999"), "line 7: the file ends after 4 of"),
        (GENERAL.replace(b"3 3 4", b"3 3 3"), "line 7: there are more entries"),
    ],
)
def test_a_malformed_file_is_reported_with_its_line(encodings, tmp_path, text, message):
    done = encodings("cpu").try_run("--entry", "csr", *input_options(tmp_path, text, X, Y))
    assert f"input 0.mtx: {message}" in refusal(done)
