import pytest

from statesearch.machine import memory


@pytest.mark.parametrize(
    ("line", "folder", "limit", "used"),
    [
        ("0::/jobs/one", "jobs", "memory.max", "anon"),
        ("4:memory:/elsewhere", "memory", "memory.limit_in_bytes", "total_rss"),
    ],
)
def test_a_containers_limit_binds(line, folder, limit, used, tmp_path, monkeypatch):
    (tmp_path / "own").write_text(f"1:cpu:/\n{line}\n")
    (tmp_path / folder).mkdir()
    (tmp_path / folder / "memory.stat").write_text(f"file 500\n{used} 300\n")
    monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    (tmp_path / folder / limit).write_text("1000\n")
    assert (memory.total_memory(), memory.free_memory()) == (1000, 700)
    (tmp_path / folder / limit).write_text("max\n")
    assert memory.total_memory() > 10**8
