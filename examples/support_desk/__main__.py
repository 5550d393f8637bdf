"""A support desk as a web service: a memory per customer, approved refunds and durable runs.

Without --serve, a customer and a reviewer take a short tour of it, in a temporary folder.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import uvicorn

from examples.cli import command_line, note, open_provider, positive
from examples.support_desk.tour import script, tour
from examples.support_desk.web import create_service

parser = command_line(__doc__)
parser.add_argument("--serve", metavar="FOLDER", type=Path, help="serve, and keep the data there")
parser.add_argument("--port", type=positive, default=8000, help="with --serve; default: 8000")
args = parser.parse_args()
if args.port > 65535:
    parser.error("--port is at most 65535")

with open_provider(args, script) as provider:
    if args.serve:
        note(f"The review page is at http://127.0.0.1:{args.port}/review/")
        uvicorn.run(create_service(args.serve, provider), port=args.port, access_log=False)
    else:
        with TemporaryDirectory() as folder:
            tour(Path(folder), provider)
