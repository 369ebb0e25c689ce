import sys

import torch

from benchmarks import embeddings


def test_its_classifier_follows_the_papers_schedule(monkeypatch):
    rates, step = [], torch.optim.SGD.step
    monkeypatch.setattr(torch.optim.SGD, "step", lambda own: (rates.append(own.param_groups[0]["lr"]), step(own)))
    labels = torch.arange(160) % 4
    x = torch.randn(160, 8) + 8 * torch.eye(8)[labels]
    assert embeddings.by_the_recipe(x, labels, x, epochs=25, seed=0).equal(labels)
    steps = [torch.linspace(0.01, 1, 10), *(torch.full([10 * n], 0.1**k) for k, n in enumerate([5, 6, 4, 9]))]
    torch.testing.assert_close(torch.tensor(rates), 8e-4 * torch.cat(steps), rtol=1e-4, atol=0)


def test_a_config_stands_for_its_untrained_model(tinted, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["embeddings.py", str(tinted), "demo", "--size", "32", "--epochs", "2"])
    embeddings.main()
    rows = [line.split(" | ") for line in capsys.readouterr().out.splitlines() if line.startswith("| demo")]
    assert [row[1] for row in rows] == ["pooled, 128 channels", "after the transformer, 128 channels"]
    assert all(float(row[2]) >= 90 for row in rows)
