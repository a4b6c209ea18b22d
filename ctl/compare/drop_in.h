/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A settings file that has the service treat a comparison's subject as the comparison did, or leave it alone. */
#pragma once

#include "ctl/compare/comparison.h"

/* It begins with a comment that says where to save it. With `nothing_else`, all other threads are left alone. */
char *drop_in_format(const Subject *subject, bool balances, bool nothing_else);
