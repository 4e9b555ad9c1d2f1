"""`pyramid sample` starts a GPU only for points that would keep the cores busy for longer."""

import numpy as np
import pytest

from pyramid_cli.core.options import Options
from pyramid_cli.texture import loading
from pyramid_cli.texture.job import Asked, SampleJob


@pytest.mark.parametrize("name", ["rows.npy", "columns.npy", "points.csv"])
@pytest.mark.parametrize(
    ("count", "gradient", "options", "device"),
    [
        (2_000_000, True, {"threads": 1}, "auto"),
        (2_000_000, True, {"threads": 16}, "cpu"),
        (1_000_000, False, {"threads": 1}, "cpu"),
        (10, True, {"threads": 1}, "cpu"),
        (10, False, {"device": "gpu"}, "gpu"),
    ],
)
def test_the_device_that_is_asked_for(tmp_path, monkeypatch, name, count, gradient, options, device):
    np.save(tmp_path / "a.npy", np.zeros((4, 4, 4), "float32"))
    if name.endswith("npy"):
        np.save(tmp_path / name, np.ones((count, 3), "float32", order="F" if "columns" in name else "C"))
    else:
        (tmp_path / name).write_text("x,y,z\n" + "1.5,1.5,1.5\n" * count)
    monkeypatch.setattr(loading, "choose_backend", lambda options: options.device)
    asked = Asked(str(tmp_path / name), gradient=gradient)
    with SampleJob([str(tmp_path / "a.npy")], None, Options(**options), asked) as job:
        assert job._backend() == device
