# SPDX-License-Identifier: GPL-2.0-or-later
"""A Flask application for gunicorn. A request reads one of pgbench's accounts from the PostgreSQL at $PGPORT."""

import psycopg2
from flask import Flask, request

application = Flask(__name__)
database = psycopg2.connect(host="127.0.0.1", user="bench", dbname="postgres")
database.autocommit = True


def balance() -> str:
    with database.cursor() as cursor:
        cursor.execute("SELECT abalance FROM pgbench_accounts WHERE aid = %s", [request.args.get("key", 1, int)])
        return f"{cursor.fetchall()}.\n"


application.add_url_rule("/", view_func=balance)
