# SPDX-License-Identifier: GPL-2.0-or-later
"""Training and evaluation of plbd's migration model."""

VERSION = "0.3.0"


class InputError(Exception):
    """A trace or model that cannot be used. The message names the file, the cause and the fix."""
