"""The picture of time against error, as the number of landmarks grows."""


def plot_ladders(ladders, path):
    """For each data set and each label, the (size, seconds, error) of its fits."""
    import matplotlib.pyplot as plt
    from matplotlib.ticker import LogLocator

    figure, axes = plt.subplots(
        1, len(ladders), figsize=(10, 4), layout="constrained", squeeze=False
    )
    colours = {}
    for ax, (name, curves) in zip(axes[0], ladders.items(), strict=True):
        for label, points in curves.items():
            _, seconds, errors = zip(*points, strict=True)
            style = {"marker": "o", "c": colours.setdefault(label, f"C{len(colours)}")}
            if len(points) == 1:
                style |= {"marker": "X" if "PCA" in label else "*", "ms": 12, "ls": ""}
            ax.loglog(seconds, errors, label=label, **style)
            for size, *place in points if len(points) > 1 else []:
                ax.annotate(size, place, xytext=(5, 3), textcoords="offset points", size=8)
        ax.set(title=f"All {name}", xlabel="seconds", ylabel="largest relative eigenvalue error")
        ax.margins(0.12)
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        ax.xaxis.set_major_formatter("{x:g}")
        ax.tick_params(axis="x", which="minor", labelbottom=False)
    entries = axes[0, 0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside right upper", fontsize=8)
    figure.savefig(path, dpi=110)
