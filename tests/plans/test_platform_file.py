import pytest

from sgxtune.errors import SgxtuneError
from sgxtune.platforms import find_platform


def test_two_costs_make_a_platform(tmp_path):
    (tmp_path / "p.toml").write_bytes(b"\xef\xbb\xbfecall_ns = 8_000\r\nocall_ns = 7.5e3\r\n")
    platform = find_platform(str(tmp_path / "p.toml"))
    assert (platform.ecall_ns, platform.ocall_ns) == (8000, 7500)


@pytest.mark.parametrize("cost", ["0", "-1", "nan", "inf", '"3 us"'])
def test_a_cost_must_be_a_positive_number(tmp_path, cost):
    (tmp_path / "p.toml").write_text(f"ecall_ns = 1\nocall_ns = {cost}\n")
    with pytest.raises(SgxtuneError, match=r"p\.toml:2:1: ocall_ns"):
        find_platform(str(tmp_path / "p.toml"))


def test_a_misspelt_name_gets_the_nearest():
    with pytest.raises(SgxtuneError, match="Did you mean 'xeon-e-2186g'"):
        find_platform("xeon-2186g")
