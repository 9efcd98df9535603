import numpy as np
import pytest

from tests.repairs.helpers import applied, assert_gives, parse, run


@pytest.mark.parametrize(("own", "stated", "target"), [(11, 13, 17), (13, 11, 13), (13, 11, 17), (11, 13, 11)])
def test_a_conversion_keeps_the_meaning_that_the_runtime_gives_a_function(own, stated, target):
    model = parse(f"""<ir_version: 8, opset_import: ["": {stated}, "local": 1]>
        g (float[2,2,2] x) => (float[2,2,2] y) {{ y = local.F(x) }}
        <domain: "local", opset_import: ["": {own}]> F (a) => (b) {{ b = Softmax<axis = 1>(a) }}""")
    feeds = {"x": np.arange(8, dtype=np.float32).reshape(2, 2, 2)}
    assert_gives(applied(model, "set_opset", version=target), feeds, *run(model, feeds))
