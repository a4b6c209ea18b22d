/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What keeps a daemon that answers, and so looks healthy, from holding anything. */
#pragma once

#include "daemon/service/balancer.h"

/* Each cause has `active`, and a sentence as `text` while it is. `shares` is from unit_stats_describe_shares(). */
void hindrances_describe(json_object *object, const Balancer *balancer, const json_object *shares);
