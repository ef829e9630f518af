from pathlib import Path

from scalable_kpca.parallel import memory


def test_the_limit_of_an_enclosing_control_group_is_found(monkeypatch):
    files = {
        "/proc/self/cgroup": "0::/slurm/job_7/step_0\n",
        "/sys/fs/cgroup/slurm/job_7/step_0/memory.max": "max\n",
        "/sys/fs/cgroup/slurm/job_7/memory.max": "700000000\n",
    }

    def read_text(path):
        if str(path) not in files:
            raise FileNotFoundError(path)
        return files[str(path)]

    monkeypatch.setattr(Path, "read_text", read_text)
    assert memory.process_memory.__wrapped__() == 700_000_000
