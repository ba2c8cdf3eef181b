"""At the desk: receive a vehicle's cameras from `genpd send`, and show their present in a browser."""

import argparse
import threading
from contextlib import ExitStack, closing
from ipaddress import ip_address

from genpd.cli.arguments import add_device, add_max_age, add_model, parsed_by, path, whole_number
from genpd.cli.process import short_collections, until_stopped
from genpd.cli.stream_arguments import add_link_arguments, add_page_arguments
from genpd.teleop.address import DEFAULT_LISTEN, format_address, parse_address

DEFAULT_ALERT_MS = 200


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    add = parser.add_argument
    add_link_arguments(parser, "operator", "steering, throttle and brake")
    listen_help = f"UDP; 0.0.0.0:PORT for every network (default: {format_address(DEFAULT_LISTEN)}, this machine only)"
    address = parsed_by(lambda text: parse_address(text, lowest_port=0))
    add("--listen", type=address, default=DEFAULT_LISTEN, metavar="ADDRESS:PORT", help=listen_help)
    add_model(parser, ["warpnet"], is_single=True)
    add_device(parser)
    add_page_arguments(parser)
    alert_help = f"the page raises an alert above this age (default: {DEFAULT_ALERT_MS})"
    add("--alert-ms", type=whole_number(1), default=DEFAULT_ALERT_MS, metavar="MS", help=alert_help)
    add_max_age(parser)
    add("--calibration", type=path, metavar="DIR", help="keep what is learned of the signals, and start from it")
    add("--record", type=path, metavar="DIR", help="keep what was shown, with each picture's state and age")
    parser.epilog = "Dotted options: --model.weights and the model's others."


def run(arguments: argparse.Namespace) -> int:
    """Run the command. The status is 1 if the record was cut short."""
    recorder = None
    with until_stopped(arguments.key), ExitStack() as stack:
        from genpd.display.display import MAX_AGE_MS
        from genpd.jobs.request import Request
        from genpd.live.access import listen
        from genpd.live.operator_page import OperatorPage
        from genpd.live.server import serve
        from genpd.teleop.calibrations import CalibrationFolder
        from genpd.teleop.keys import OperatorKey
        from genpd.teleop.operator import Operator
        from genpd.teleop.recorder import Recorder
        from genpd.teleop.signal_input import LiveSignals

        OperatorKey.load(arguments.key)  # before any weights are fetched
        (model,) = Request(arguments.model, options=arguments.options).find_models([])
        signals = None if arguments.signals is None else LiveSignals(arguments.signals)
        listener = stack.enter_context(listen(arguments.host, arguments.port))
        folder = CalibrationFolder(arguments.calibration) if arguments.calibration else None
        calibrations = folder.load() if folder else None
        predictor, max_age_ms = model.build().load(arguments.device), arguments.max_age_ms or MAX_AGE_MS
        operator = stack.enter_context(
            Operator(predictor, arguments.key, arguments.listen, max_age_ms=max_age_ms, calibrations=calibrations)
        )
        stack.enter_context(short_collections())
        if folder:
            stack.enter_context(folder.keeping(operator))
        if arguments.record:
            recorder = stack.enter_context(closing(Recorder(arguments.record)))
        if signals:
            stack.callback((stop := threading.Event()).set)
            threading.Thread(target=signals.follow, args=(operator.push_signals, stop), daemon=True).start()
        print(f"Listening on {format_address(operator.address)}{_reach(operator.address[0])}")
        print(f"Showing the vehicle at {listener.url} (Ctrl+C stops)", flush=True)
        serve(OperatorPage(operator, arguments.alert_ms, recorder.add if recorder else None), listener)
    return 1 if recorder and recorder.error else 0


def _reach(host: str) -> str:
    return ", for this machine only. For a vehicle, give --listen 0.0.0.0:PORT." if ip_address(host).is_loopback else ""
