import pytest
import torch

from part_mm import PartError
from part_mm.layers import attention
from part_mm.layers.cells import Cells
from part_mm.layers.dropout import dropout, keep_mask
from part_mm.layers.position import POSITIONS
from part_mm.layers.transformer import RelationTransformer
from tests import reference
from tests.helpers import DEVICES


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("position", POSITIONS)
@pytest.mark.parametrize("layout", ["grid", "packed", "padded"])
def test_equals_the_equations_in_outputs_and_gradients(device, position, layout):
    model = RelationTransformer(8, 2, 2, 12, position, dropout=0.0)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    features, masks = torch.randn(2, 8, 2, 4), torch.rand(2, 2, 4) < 0.6
    masks[0], masks[:, 1, 2] = masks[0] & (torch.rand(2, 4) < 0.5), True
    masks |= layout == "grid"
    probe = torch.randn(2, 8)

    weights = {name: p.detach().double().requires_grad_() for name, p in model.named_parameters()}
    wide = features.double().requires_grad_()
    images = zip(wide, masks, strict=True)
    expected = torch.stack(
        [reference.transformer(weights, x[:, m].T, m.nonzero().tolist(), 2, 2, position).mean(0) for x, m in images]
    )
    (expected * probe).sum().backward()

    features, masks, model = features.to(device).requires_grad_(), masks.to(device), model.to(device)
    cells = Cells.grid(2, 4, features.device)
    if layout != "grid":
        cells = Cells.of_mask(masks, int(masks.sum((1, 2)).max()), int(masks.sum()) if layout == "packed" else None)
    actual = cells.mean(model(cells.gather(features), cells))
    (actual * probe.to(device)).sum().backward()

    close = dict(atol=2e-5, rtol=1e-4, check_dtype=False, check_device=False)
    torch.testing.assert_close(actual, expected, **close)
    torch.testing.assert_close(features.grad, wide.grad, **close)
    torch.testing.assert_close(
        {n: p.grad for n, p in model.named_parameters()}, {n: w.grad for n, w in weights.items()}, **close
    )


@pytest.mark.parametrize("keys", [None, "hidden", "padded"])
def test_attention_with_dropout_equals_the_plain_formula(keys, monkeypatch):
    q, k, v = (torch.randn(2, 2, 5, width, dtype=torch.float64, requires_grad=True) for width in (6, 6, 4))
    mask = {None: None, "hidden": [[1, 0, 1, 0, 1], [0, 1, 1, 1, 1]], "padded": [[1, 1, 1, 0, 0], [1] * 5]}[keys]
    mask = mask and torch.tensor(mask).bool()
    kept = torch.rand(2, 2, 5, 5) > 0.3
    draws = iter(kept)
    monkeypatch.setattr(attention, "keep_mask", lambda shape, rate: next(draws)[:, : shape[1], : shape[2]].clone())
    probe = torch.randn(2, 2, 5, 4) * (mask[:, None, :, None] if keys == "padded" else 1)

    logits = q @ k.mT / 2
    logits = logits if mask is None else logits.masked_fill(~mask[:, None, None], -torch.inf)
    expected = (logits.softmax(-1) * kept / 0.7) @ v * probe
    actual = attention.attend(q, k, v, mask, 0.3, padded=keys == "padded") * probe
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(torch.autograd.grad(out.sum(), (q, k, v)) for out in (actual, expected)))


def test_dropout_has_its_rate_keeps_the_mean_and_drops_independently():
    kept = keep_mask(torch.Size([400_000, 4]), 0.1).float()
    assert kept.mean(0).tolist() == pytest.approx([0.9] * 4, abs=0.002)
    assert (kept.T.corrcoef() - torch.eye(4)).abs().max() < 0.01
    assert dropout(torch.ones(100_001), 0.25).unique().tolist() == pytest.approx([0, 4 / 3])


def test_relative_position_holds_at_any_size_and_learned_says_where_it_ends():
    cells, x = Cells.grid(1, 70, torch.device("cpu")), torch.randn(1, 70, 8)
    assert RelationTransformer(8, 1, 2)(x, cells).isfinite().all()
    with pytest.raises(PartError, match="50 cells a side"):
        RelationTransformer(8, 1, 2, position="learned")(x, cells)
