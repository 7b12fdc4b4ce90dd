import rfc8785
from hypothesis import given
from hypothesis import strategies as st

from evalfacts.rules.canonical import canonical_json
from evalfacts.rules.message_json import to_document
from evalfacts.v1.suite_pb2 import Case, Policy

TEXT = st.text(st.sampled_from('a1.e":\\\0\x1f\x7f\u2028中\uffff😀'), max_size=6)
CASES = st.builds(Case, id=TEXT, input=st.text(), fields=st.dictionaries(TEXT, TEXT), n=st.integers(0, 9))
POLICIES = st.builds(Policy, timeout_s=st.floats(allow_nan=False, allow_infinity=False))


@given(CASES | POLICIES)
def test_the_quick_form_is_that_of_rfc_8785(message):
    assert canonical_json(message) == rfc8785.dumps(to_document(message))


def test_the_form_that_stored_hashes_rest_on():
    policy = Policy(timeout_s=120, max_tokens=5, on_timeout="ON_TIMEOUT_FAIL")
    assert canonical_json(policy) == b'{"max_tokens":5,"on_timeout":"ON_TIMEOUT_FAIL","timeout_s":120}'
