/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What plbctl doctor says of the work that is running. */
#pragma once

#include "ctl/survey.h"

/* Watches for so long, and adds an entry to the array for each of the first few workloads. */
void workloads_describe(json_object *array, const Topology *topology, uint64_t usec);
void workloads_print(const json_object *array);
