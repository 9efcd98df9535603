"""The main job without a browser: find a model's faults, fix them, read the difference and verify."""

from graphkit.examples import example
from graphkit.model import compare, verify

model = example("loop")
print(f"{model!r}\n\nFindings")
for finding in model.diagnose():
    print(f"  {finding.severity}: {finding.message}")

fixed = model.fix()
print("\nRepairs")
for change in fixed.changes:
    print(f"  {change.pass_name}: {change.message}")
print(f"  {len(fixed.diagnose())} findings are left")

print(f"\nBefore and after\n{compare(model, fixed).table().to_string(index=False)}")
print(f"\nVerification\n{verify(model, fixed)!r}")
