/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Gains over time, as a page. */
#pragma once

#include "base/json.h"

/* For html_write(). The report's services must have their slices. */
GString *gains_render_page(const json_object *report);
