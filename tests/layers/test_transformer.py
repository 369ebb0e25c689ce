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


@pytest.mark.parametrize("learn_scale", [False, True])
@pytest.mark.parametrize("final_norm", [False, True])
def test_scaled_branches_and_the_last_norm_equal_their_equations(learn_scale, final_norm):
    model = RelationTransformer(
        8, 2, 2, 12, dropout=0.0, residual_scale=0.25, learn_scale=learn_scale, final_norm=final_norm
    )
    factors = [parameter for name, parameter in model.named_parameters() if name.endswith("factor")]
    assert [factor.tolist() for factor in factors] == [[0.25] * 8] * (4 if learn_scale else 0)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    weights = {name: parameter.double() for name, parameter in model.named_parameters()}
    x, places = torch.randn(6, 8), [(row, col) for row in range(2) for col in range(3)]

    def scale(name):
        return weights[f"{name}.factor"] if learn_scale else 0.25

    expected = reference.transformer(weights, x.double(), places, 2, 2, "relative", scale, final_norm)
    torch.testing.assert_close(model(x[None], Cells.grid(2, 3, x.device))[0], expected.float(), atol=2e-5, rtol=1e-4)


def test_the_quiet_start_keeps_the_features_that_the_papers_start_drowns():
    x = 0.2 * torch.rand(2, 16, 64) * torch.rand(2, 16, 1)  # as quiet as X^g, with loud and quiet cells
    cells = Cells.grid(4, 4, x.device)

    def change(**start):
        return ((RelationTransformer(64, 3, 4, 256, **start).eval()(x, cells) - x).norm() / x.norm()).item()

    assert change(residual_scale=0.02, final_norm=False) < 0.7
    assert change(residual_scale=0.02) > 5
    assert change(final_norm=False) > 5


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
