"""`robota rpc`."""

from typer import Context

from robota.cli import options
from robota.cli.common import engine_from, run_async, settings_from, trust_notices, warn

app = options.new_app()


@app.command()
@options.with_options(options.SESSION, options.SETTINGS)
def rpc(ctx: Context) -> int:
    """Take commands and give events as JSON lines, on standard input and output."""
    from robota.frontends.rpc.stdio import serve

    settings = settings_from(ctx.params)
    warn(trust_notices(settings))
    engine = engine_from(settings, ctx.params)
    return run_async(lambda: serve(engine))
