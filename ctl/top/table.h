/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The columns of plbctl top, and the order and the text of its rows. */
#pragma once

#include "base/json.h"

#define THREADS_HIDDEN "Only root sees the threads: try sudo."

typedef struct {
    const char *title;
    int key;
    const char *name; /* for --sort */
    const char *member;
    int width;    /* negative for text, which is aligned left and sorted upwards */
    int decimals; /* -1 for an id, which is sorted upwards too */
    float scale;
    bool is_for_pods; /* it is shown only where there are some */
} Column;

/* Ends with a column whose title is NULL. */
extern const Column table_columns[];

typedef struct {
    int sort_column;
    bool reversed;
    int first_row;
} View;

bool table_has_pods(const json_object *status);
/* The column that this key sorts by, or -1. */
int table_column_for_key(int key);
/* The column of that name, or -1. */
int table_column_named(const char *name);
/* The threads of a status, which goes on owning them. */
GPtrArray *table_sort(const json_object *threads, const View *view);
/* The heading if `thread` is NULL. A number is padded to the column's width. */
char *table_format_cell(const Column *column, const json_object *thread);
char *table_format_headline(const json_object *status);
char *table_format_domain(const json_object *domain);
/* All of it as plain lines on standard output, with nothing cut off. */
void table_print(const json_object *status, const View *view);
