"""The example service, over loopback."""

import os
import runpy
import shutil
import socket
import subprocess
import sys

import httpx
import pytest

from tests.helpers import ROOT


def test_service_returns_predictions_and_rejects_invalid_records(tmp_path, monkeypatch):
    model_directory, record = tmp_path / "model", {"tags": ["sport", "unheard of"], "age": 40}
    monkeypatch.setattr(sys, "argv", ["train.py", str(model_directory)])
    pipeline = runpy.run_path(str(ROOT / "examples/service/train.py"))["model"]
    assert os.listdir(model_directory) == ["predictor.joblib"]
    expected = pipeline.predict_proba([record])[0, 1]
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address, fd = f"http://127.0.0.1:{listener.getsockname()[1]}", listener.fileno()
        command = [sys.executable, "-m", "uvicorn", "examples.service.app:app", "--fd", str(fd)]
        env = {**os.environ, "MODEL_FOLDER": str(model_directory)}
        server = subprocess.Popen(command, cwd=ROOT, env=env, pass_fds=[fd])
    try:
        with httpx.Client(base_url=address, timeout=60, trust_env=False) as client:
            response_body = client.post("/predict", json=record).json()
            assert response_body == {"probability": pytest.approx(expected)}
            shutil.rmtree(model_directory)  # the server has cached the predictor
            assert client.post("/predict", json=record).json() == response_body
            for invalid_record, message in [
                ({"age": "forty", "tags": []}, "holds text"),
                ({"age": 1}, "lacks"),
                ({"age": "1e999", "tags": []}, "inf"),
            ]:
                response = client.post("/predict", json=invalid_record)
                assert response.status_code == 422
                assert message in response.json()["detail"]
    finally:
        server.terminate()
        server.wait()
