"""Print the table of docs/porting.md: each framework's optimizers, compared with PyTorch's."""

from adaprops.rules.comparison import find_agreeing_options, list_rule_differences
from adaprops.rules.identification import identify_rule
from adaprops.rules.probes import format_options
from adaprops.targets import load_target

NAMES = ("Adam", "AdamW", "Adagrad", "RMSprop")
MODULES = ("optax", "keras.optimizers", "mlx.optimizers")
HEADER = "| PyTorch's, the first | the second | differences | they agree with |\n|---|---|---|---|"


def identify_optimizer(module, name):
    name = name.lower() if module == "optax" else name
    return identify_rule(load_target(f"{module}:{name}(0.01)").subject)


def format_row(name, module):
    pair = identify_optimizer("torch.optim", name), identify_optimizer(module, name)
    differences = "<br>".join(list_rule_differences(*pair)) or "none"
    options = find_agreeing_options(*pair)
    cells = (f"`{format_options(one)}`" if one else "defaults" for one in options or ())
    return f"| {name} | `{module}` | {differences} | {' and '.join(cells) or 'nothing'} |"


if __name__ == "__main__":
    print(HEADER)
    for name in NAMES:
        for module in MODULES:
            print(format_row(name, module), flush=True)
