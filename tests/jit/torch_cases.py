"""Function bodies for PyTorch to trace and to script. The letters that each uses name its inputs."""

INPUTS = {
    "x": "float32[3,4]",
    "y": "float32[3,4]",
    "v": "float32[4]",
    "s": "float32[]",
    "d": "float64[3,4]",
    "w": "float32[4,5]",
    "t": "float32[2,3,4]",
    "m": "bool[3,4]",
    "i": "int64[3,4]",  # From -5 to 5, never 0.
    "j": "int32[4]",
    "k": "int64[3]",  # From 0 to 2.
    "u": "uint8[3,4]",
    "p": "float32[2,4,7,6]",
    "c": "float32[1,2,4,5,3]",
    "q": "float32[2,4,5,3]",
    "f": "float32[6,2,3,2]",
}

EXPRESSIONS = """
x + y, x - 2, 2 - x, x * v, x / y, torch.add(x, y, alpha=2), torch.sub(i, j, alpha=3), torch.rsub(x, y, alpha=2)
i + 2.5, i / 2, i / j, x + d, i + x, m + m, m * m, m + 1, m * 2.5, u + u, u + j, j + 1, s * 2.5, s + i, j * i.sum()
x + d.sum(), i * d.sum(), m * x, u * 0.5, x.half() * 2
torch.div(i, j, rounding_mode="floor"), torch.div(i, j, rounding_mode="trunc"), i // 2, x // y, i % j, x % y, x % -0.5
torch.div(x, y, rounding_mode="trunc"), torch.fmod(i, j), torch.fmod(x, 0.3), torch.true_divide(i, 3)
x ** 2, x.abs() ** y, i ** 2, torch.pow(2.0, x), i.abs() ** 0.5, x.square(), i.neg(), i.abs(), x.sign()
torch.maximum(x, y), torch.minimum(i, x), torch.max(x, v), torch.min(i, j), x.clamp(-0.5, 0.5), x.clamp(min=0.0)
i.clamp(max=2), x.clamp(y - 1, y), x.clamp_min(0.1), x.clamp_max(0.1), i.clamp(-1.5, 1.5), x.clamp(1.0, -1.0)
torch.addcmul(x, y, v, value=0.5), torch.addcdiv(x, y, v, value=2), torch.lerp(x, y, 0.3), torch.lerp(x, y, v)
torch.atan2(x, y), torch.hypot(x, y), torch.logaddexp(x, y), torch.xlogy(x.relu(), y.abs())
x.exp(), x.abs().log(), x.abs().sqrt(), x.abs().rsqrt(), x.sin(), x.cos(), x.tan(), x.tanh(), x.sinh(), x.cosh()
x.tanh().asin(), x.tanh().acos(), x.atan(), x.asinh(), (x.abs() + 1).acosh(), (x.tanh() / 2).atanh(), x.erf(), x.erfc()
x.abs().log2(), x.abs().log10(), x.abs().log1p(), (x * 1e-9).log1p() * 1e9, x.expm1(), (x * 1e-9).expm1() * 1e9
x.exp2(), x.reciprocal(), x.frac(), x.floor(), x.ceil(), x.round(), x.trunc(), i.floor(), torch.round(x, decimals=1)
i.sin(), i.sigmoid(), x.deg2rad(), x.rad2deg(), x.sigmoid().logit(0.3), (x / (x.relu())).nan_to_num(), x.log().nan_to_num(2.0)
x > y, x >= 0, i < 0.5, i <= j, i == 2, x != y, m == m, u > 3, m & (x > 0), m | (x > 0), m ^ (x > 0), ~m, ~i, i & 3, i | j
torch.logical_and(i, m), torch.logical_or(x.relu(), m), torch.logical_xor(m, i), x.relu().logical_not(), i << 2, i >> 1
x.log().isnan(), (x / x.relu()).isinf(), x.log().isfinite(), i.isnan(), torch.isclose(x, y, 0.5, 0.1)
torch.where(m, x, y), torch.where(m, x, 0.0), torch.where(m, 1.0, 0.0), torch.where(m, i, x), torch.where(m, m, ~m)
x.masked_fill(m, float("-inf")), i.masked_fill(m, 7), x.masked_fill(m[0], s), m.masked_fill(x > 0, 1)
x.relu(), i.relu(), F.relu6(x * 5), F.leaky_relu(x, 0.2), F.elu(x, 0.5), F.selu(x), F.celu(x, 0.7), F.silu(x), F.mish(x)
F.gelu(x), F.gelu(x, approximate="tanh"), F.hardtanh(x, -0.3, 0.4), F.hardsigmoid(x * 3), F.hardswish(x * 3), F.glu(x)
F.softplus(x), F.softplus(x, 2.0, 1.0), F.softsign(x), F.softshrink(x, 0.3), F.hardshrink(x), F.logsigmoid(x), F.tanhshrink(x)
F.threshold(x, 0.1, 5.0), F.prelu(x, v), F.prelu(p, v), F.prelu(v, s.view(1)), F.rrelu(x), F.dropout(x, 0.5, False)
x.softmax(0), t.softmax(-1), t.log_softmax(1), i.softmax(1, dtype=torch.float32), F.softmin(x, 1), s.softmax(0)
x.sum(), x.sum(1), t.sum([0, -1], keepdim=True), i.sum(), m.sum(0), j.sum(), x.sum(dtype=torch.float64), s.sum(0), u.sum()
x.mean(), t.mean([1, 2]), t.mean(1, True), i.mean(dtype=torch.float32), x.prod(), x.prod(1), j.prod(), x.log().nansum(1)
x.max(), i.min(), x.max(1)[0], x.max(1)[1], t.min(-2, True)[1], t.amax([0, 2]), t.amin(1, True), m.max(), x.aminmax()[0]
x.argmax(), t.argmax(1), t.argmin(-1, True), t.argmax(keepdim=True), m.any(), m.all(), m.any(1), m.all(0, True), u.any()
x.var(), x.std(), t.var(1), t.std([0, 2], False), t.var(1, correction=2, keepdim=True), x.var(False), torch.var_mean(x, 1)[1]
t.logsumexp(1), t.logsumexp([0, 1], True), x.cumsum(1), m.cumsum(0), j.cumsum(0), x.cumprod(1), t.cumprod(-2), x.trace()
torch.norm(x), torch.norm(x, 1, 1), torch.norm(t, 3.0, [1], True), F.normalize(x), torch.linalg.vector_norm(x, float("inf"), [1])
torch.linalg.norm(x), torch.linalg.norm(x, 1), torch.linalg.norm(x, float("inf")), torch.linalg.matrix_norm(t), x.relu().count_nonzero(1)
x.topk(2)[0], x.topk(2, 0, False)[1], x.sort()[0], x.sort(0, True)[1], x.argsort(1), i.sort(stable=True, dim=1, descending=True)[1]
x.kthvalue(2)[0], x.kthvalue(1, 0, True)[1], x.median(), x.median(1)[0], torch.bucketize(x, v.sort()[0], right=True)
x @ w, t @ w, v @ w, x @ v, v @ v, x.mm(w), t.bmm(t.transpose(1, 2)), x.mv(v), v.dot(v), torch.outer(v, k), i @ i.t()
torch.addmm(w[0], x, w, beta=0.5, alpha=2), torch.addmv(x[:, 0], y, v), torch.baddbmm(s, t, t.mT, beta=0), torch.addbmm(s, t, t.mT)
F.linear(x, y), F.linear(t, x, x[:, 0]), F.linear(v, x), F.linear(x, v), F.bilinear(x[:, :3], y, t, v[:2]), torch.addr(x, y[:, 0], v)
torch.einsum("bij,jk->bik", t, w), torch.einsum("ij, ij", x, y), torch.einsum("...j->...", t), torch.tensordot(t, x, dims=([1, 2], [0, 1]))
torch.cross(x, y, 0), F.cosine_similarity(x, y), F.pairwise_distance(x, y), torch.cdist(x, y, 1.0), torch.dist(x, y)
x.view(-1), x.view(2, -1), t.reshape(t.size(0) * t.size(1), -1), x.view_as(y.t()), x.reshape_as(y.t()), t.flatten(), t.flatten(1)
p.flatten(1, 2), s.flatten(), x.unflatten(1, [2, -1]), x.unsqueeze(-1), x[None, :, None], x[:1].squeeze(), x[:1].squeeze(0), x.squeeze(1)
x.t(), v.t(), x.T, t.mT, t.transpose(0, -1), t.permute(2, 0, -2), t.movedim(0, -1), p.movedim([0, 1], [3, 0]), t.swapaxes(0, 1)
v.expand(2, 3, -1), x[:, :1].expand(-1, 5), v.expand_as(x), v.expand(x.size(0), -1), torch.broadcast_tensors(v, x)[0], x.contiguous()
x[1], x[-1], x[:, 2], x[1:], x[:, :-1], x[::2, 1::2], t[..., 1:3], x[5:], x[: x.size(0) - 1], x.narrow(1, 1, 2), x.narrow(1, -2, 2)
x.chunk(2, 1)[1], x.chunk(2)[1], x.chunk(3, 1)[1], x.split(3, 1)[1], x.split([1, 3], -1)[1], x.unbind(1)[2], x.tensor_split(3, 1)[1]
x.tensor_split([1, 3], 1)[1], t.unfold(2, 2, 1), t.unfold(1, 2, 2), x.diagonal(), t.diagonal(1, 1, 2), t.diagonal(-1, 2, 0)
torch.cat([x, y]), torch.cat([x, i, m], -1), torch.cat([x, torch.zeros(0)]), torch.stack([x, y], 1), torch.stack([s, s]), torch.stack([x, y], -1)
torch.hstack([x, y]), torch.vstack([v, x]), torch.dstack([x, y]), torch.column_stack([x, y[:, 0]]), torch.atleast_3d(v), torch.atleast_2d(s)
x.repeat(2, 1), v.repeat(2, 1, 3), x.tile([2]), x.repeat_interleave(2), x.repeat_interleave(2, 0), x.repeat_interleave(k, 0), torch.repeat_interleave(k)
x.flip([0, 1]), x.fliplr(), x.roll(1), x.roll([1, -5], [0, 1]), x.tril(), t.triu(1), m.triu(-1), v.diag(), v.diag(-1), x.diag(1), x.diag_embed(1)
torch.meshgrid([v, x[:, 0]], indexing="ij")[1], torch.meshgrid([v, x[:, 0]], indexing="xy")[0], x.diff(), x.diff(2, 0, y), t.sum_to_size(3, 1)
F.pixel_shuffle(p, 2), F.pixel_shuffle(p[0], 2), F.pixel_unshuffle(p[:, :, :6], 3), F.channel_shuffle(p, 2)
x[k], x[:, k], x[k, k], t[:, k, k], p[:, k, :, k], p[:, k[:, None], k], x[-k], x[[0, 2]], x[m], t[:, m], x[m[:, 0]], x[k[0]]
x.index_select(1, k), x.gather(1, k[:, None]), x.take(k), x.take_along_dim(k[None], 1), x.masked_select(m), m.nonzero(), torch.where(m)[1]
x.scatter(1, k[:, None], y), x.scatter(1, k[:, None], 2.0), x.scatter_add(0, i.abs() % 3, y), x.scatter_reduce(0, i.abs() % 3, y, "amax")
x.scatter_reduce(0, i.abs() % 3, y, "mean", include_self=False), x.scatter_reduce(0, i.abs() % 3, y, "prod", include_self=False)
x.index_add(0, k, y, alpha=2), x.index_fill(1, k, 3.0), x.index_copy(0, torch.tensor([2, 0, 1]), y), x.masked_scatter(m, t)
x.index_put([k], v, accumulate=True), x.index_put([m], s), x.select_scatter(v, 0, 1), x.slice_scatter(y[:, :2], 1, 1, None, 2)
F.one_hot(k, 4), F.one_hot(k), F.embedding(i.abs() % 4, w), F.embedding(k, w, padding_idx=1)
F.embedding_bag(i.abs() % 4, w), F.embedding_bag(k, w, torch.tensor([0, 2, 2]), mode="max"), F.embedding_bag(i.abs() % 4, w, mode="sum", per_sample_weights=x, padding_idx=1)
torch.zeros(2, 3), torch.ones([x.size(0)], dtype=torch.int32), torch.full([2], 3), torch.full([2], 1.5), torch.eye(3), torch.eye(2, 3, dtype=torch.int64)
torch.zeros_like(i), torch.ones_like(x, dtype=torch.bool), torch.full_like(i, 2.7), x.new_zeros([2]), i.new_ones([2, 2]), x.new_full([1], 4), torch.empty(2, 3).zero_()
torch.arange(4), torch.arange(x.size(1)), torch.arange(1, 7, 2), torch.arange(0.0, 1.0, 0.3), torch.arange(2, 5, dtype=torch.float32), torch.linspace(0, 1, 5)
torch.tensor([1.5, 2.0]) + s, torch.tensor(3) + s, torch.tensor([[1, 2]], dtype=torch.int32) + j[0], torch.scalar_tensor(2) + s
x.long(), i.float(), x.to(torch.bool), x.to(torch.float64), x.to(i), x.to("cpu"), x.to("cpu", torch.int32), x.type_as(d), x.to(dtype=d.dtype, device=x.device), x.clone(), x.detach()
x * x.size(0), x / x.numel(), x + x.dim(), x * (x.size(1) // 3), x * (x.size(1) % 3), x * (-x.size(0) // 2), x * x.size(1) ** -0.5, x[: min(2, x.size(0))]
F.conv2d(p, f, None, 2, 1, 1, 2), F.conv2d(p, f, f[:, 0, 0, 0], (1, 2), (2, 0), (2, 1), 2), F.conv2d(p[0], f, groups=2), F.conv1d(t, t[:, :, :2], padding=1)
F.conv2d(p, f, padding="same", groups=2), F.conv2d(p, f, padding="valid", groups=2), F.conv3d(c, c[:, :, :2, :2, :2], stride=2)
F.conv_transpose2d(p, f[:4], v, 2, 1, 1, 2), F.conv_transpose1d(t, t.transpose(0, 1), dilation=2), F.conv_transpose3d(c, c.transpose(0, 1))
F.unfold(p, (2, 3), (2, 1), 1, 2), F.fold(F.unfold(p, 2), (7, 6), 2)
F.max_pool2d(p, 2), F.max_pool2d(p, 3, 2, 1), F.max_pool2d(p, (2, 3), 1, 0, 2), F.max_pool2d(p[0], 2), F.max_pool1d(t, 2, 1), F.max_pool3d(c, 2)
F.max_pool2d(p, 2, ceil_mode=True), F.max_pool2d(p, 2, 2, 1, ceil_mode=True), F.max_pool2d(p, 3, 2, 1, return_indices=True)[1], F.max_pool2d(p, 2, 3, 0, 2, ceil_mode=True)
F.avg_pool2d(p, 2), F.avg_pool2d(p, 3, 2, 1), F.avg_pool2d(p, 3, 2, 1, False, False), F.avg_pool1d(t, 2), F.avg_pool3d(c, 2), F.avg_pool2d(p, 2, divisor_override=3)
F.avg_pool2d(p, 3, 2, 1, True), F.avg_pool2d(p, 2, 2, 1, True, False), F.avg_pool2d(p, 2, ceil_mode=True), F.lp_pool2d(p, 2.0, 2)
F.adaptive_avg_pool2d(p, 1), F.adaptive_max_pool2d(p, 1), F.adaptive_avg_pool1d(t, 1), F.adaptive_avg_pool3d(c, 1)
F.adaptive_avg_pool2d(p, (7, 2)), F.adaptive_avg_pool2d(p, (3, 4)), F.adaptive_max_pool2d(p, (3, 8)), F.adaptive_max_pool2d(p, (3, 4), return_indices=True)[1], F.adaptive_max_pool1d(t, 2, return_indices=True)[1]
F.pad(x, (1, 2)), F.pad(t, (1, 0, 0, 2), value=3.0), F.pad(x, (-1, 1)), F.pad(p, (1, 2, 2, 0), "reflect"), F.pad(t, (2, 1), "replicate"), F.pad(p, (1, 1, 2, 0), "circular")
F.interpolate(p, scale_factor=2.0), F.interpolate(p, (10, 4)), F.interpolate(p, scale_factor=1.7), F.interpolate(t, 9, mode="nearest-exact"), F.interpolate(c, scale_factor=2.0)
F.interpolate(p, (9, 4), mode="bilinear"), F.interpolate(p, scale_factor=1.5, mode="bilinear", align_corners=True), F.interpolate(p, scale_factor=1.5, mode="bilinear")
F.interpolate(t, 7, mode="linear"), F.interpolate(c, (5, 1, 4), mode="trilinear"), F.interpolate(p, (9, 9), mode="bicubic"), F.interpolate(p, (3, 4), mode="bilinear", antialias=True)
F.interpolate(p, scale_factor=1.5, mode="bilinear", recompute_scale_factor=True), F.interpolate(p, (3, 4), mode="bicubic", antialias=True)
F.grid_sample(p, q[..., :2], align_corners=False), F.grid_sample(p, q[..., :2], "nearest", "border", True), F.affine_grid(t[:, :2, :3], [2, 1, 3, 4], False)
F.batch_norm(p, v, v.abs(), w[:, 0], w[:, 1]), F.batch_norm(x, v, v.abs()), F.batch_norm(p, None, None, v, None, True), F.instance_norm(p), F.instance_norm(p, weight=v, bias=v)
F.group_norm(p, 2), F.group_norm(p, 4, v, v, 0.1), F.layer_norm(t, [4]), F.layer_norm(t, [3, 4], x, y, 0.1), torch.rms_norm(t, [4], v), F.local_response_norm(p, 3), torch._weight_norm(x, y[:, :1])
F.scaled_dot_product_attention(q, q * 2, q + 1), F.scaled_dot_product_attention(t, t, t, is_causal=True), F.scaled_dot_product_attention(t, t, t, x[:, :3], scale=0.3)
F.scaled_dot_product_attention(t, t, t, m[:, :3] & m[:, 3:]), F.scaled_dot_product_attention(q, q[:, :2], q[:, 2:], enable_gqa=True)
F.mse_loss(x, y), F.l1_loss(x, y, reduction="sum"), F.smooth_l1_loss(x, y, reduction="none", beta=0.5), F.huber_loss(x, y, delta=0.7), F.kl_div(x, y.relu(), reduction="batchmean")
F.binary_cross_entropy(x.sigmoid(), y.sigmoid(), v), F.binary_cross_entropy_with_logits(x, y.sigmoid(), v, pos_weight=v.abs()), F.kl_div(x, y, reduction="sum", log_target=True)
F.nll_loss(x, k), F.cross_entropy(x, k, v.abs(), ignore_index=1), F.cross_entropy(x, k, v.abs(), label_smoothing=0.2), F.cross_entropy(x, y.softmax(1), v.abs(), label_smoothing=0.1)
F.cross_entropy(t, (i[:2] % 3), reduction="none"), F.cross_entropy(v, k[0])
""".strip().splitlines()

WRITES = [
    "z = x.clone(); z.add_(y); z *= 2; z.relu_(); return z, x",
    "z = x + 1; alias = z.detach(); z.mul_(2); return alias",
    "z = x * 1; copy = z.clone(); z.zero_(); return copy, z",
    "z = i.clone(); z.add_(j); z.clamp_(0, 3); z &= 1; return z",
    "z = x.clone(); z.add_(d); return z",
    "z = x.clone(); z[1] = v; z[:, 2] = 7.0; z[::2, :2] += 1; return z",
    "z = x.clone(); row = z[0]; z.neg_(); return row + 1",
    "z = x.clone(); a = z[:2]; b = z.t()[1:]; a.fill_(3.0); b.mul_(2); return a, b, z",
    "z = x.clone(); z.view(-1)[3:7].zero_(); z.diagonal().add_(5); return z",
    "z = x.clone(); a, b = z.chunk(2, 1); a.sigmoid_(); b.copy_(a); return z",
    "z = x.clone(); z[m] = 0.0; z[k, k] = s; z[x > 1] += 1; return z",
    "z = x.clone(); z[:, k[:1]] = y[:, :1]; z.masked_fill_(m, 1.0); z.scatter_(1, k[:, None], 9.0); return z",
    "z = x.clone(); z.unsqueeze_(0); z.transpose_(1, 2); return z",
    "z = (x + 1).reshape(2, 6); z.relu_(); return z",
    "z = x.clone(); parts = [z, z[1:]]; z.exp_(); return torch.cat(parts)",
    "mean = v.clone(); var = v.abs(); F.batch_norm(p, mean, var, training=True); return mean, var",
]

SCRIPTS = [
    "if x.sum() > 0:\n    z = x\nelse:\n    z = y[:2]\nreturn z",
    "z = x.clone()\nif x.sum() > 0:\n    z.add_(1)\nif x.sum() < 0:\n    z[0] = 2.0\nreturn z",
    "z = x.clone()\nrow = z[1]\nfor n in range(int(k.sum())):\n    z.add_(row.clone())\nreturn z, row",
    "z = torch.zeros_like(x)\nfor n in range(x.size(0)):\n    z[n] = x[n] * n\nreturn z",
    "z = x\nwhile bool(z.abs().sum() > 1):\n    z = z / 2\nreturn z",
    "n = 0\nz = x\nwhile n < 3:\n    z = torch.cat([z, x])\n    n += 1\nreturn z, n",
    "z = x\nfor n in range(10):\n    if z.max() > 5:\n        break\n    if n % 2 == 0:\n        continue\n    z = z * 2\nreturn z",
    "rows = []\nfor n in range(int(k.sum()) + 1):\n    rows.append(v * n)\nreturn torch.stack(rows), rows[-1], len(rows)",
    "rows = [v]\nif x.sum() > 0:\n    rows += [v, v]\nrows[0] = v + 1\nreturn torch.cat(rows)",
    "total = torch.zeros(1)\nfor row in x.unbind(0):\n    total = total + row\nreturn total",
    "sizes: list[int] = []\nfor n in range(int(k.sum()) + 1):\n    sizes.append(n)\nreturn torch.tensor(sizes), sum(sizes)",
    "shape = list(t.shape)\nshape.insert(0, 1)\nlast = shape.pop()\nshape.reverse()\nreturn t.view(shape + [last])",
    "z = x\nfor n in range(5, 0, -2):\n    for o in range(n):\n        z = z + o\nreturn z",
    "for n in range(t.dim()):\n    t = t.unsqueeze(0)\nreturn t",
    "if x.sum() > 0:\n    return x, 1.0\nreturn y, float(y.sum())",
    "assert x.dim() == 2\nif x.abs().max() > 100:\n    raise ValueError('large')\nreturn x + 1",
    "pair = (x, (y, 2))\ntable = {'a': pair[0], 'b': pair[1][0]}\ntable['c'] = v\nreturn table['a'] + table['c'] * pair[1][1]",
    "n = int(i[0, 0])\nreturn n // 2, n % 3, n / 2, -n, abs(n), n > 0 and n != 2, max(n, 1), math.sqrt(abs(n)), math.floor(n / 4)",
    "return x.size() == y.size(), x.size() != t.size(), x.size(0) in [1, 3], x.sum().item(), isinstance(x, torch.Tensor)",
    "with torch.no_grad():\n    z = torch.jit.wait(torch.jit.fork(torch.relu, x))\nreturn z",
]
