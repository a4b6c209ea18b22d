/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Comparing windows of time, with plbd switched off and on: one of our own for a scope, or else the running service. */
#pragma once

#include "ctl/compare/comparison.h"

/* However this ends, every mask is given back, and the service is as it was. */
bool live_compare(Comparison *comparison, GError **error);
