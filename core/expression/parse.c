/* The syntax of expressions, by precedence climbing. */
#include <ctype.h>

#include "core/base/text.h"
#include "core/expression/tree.h"

enum { WORD_SIZE = 2 * WG_NAME_SIZE, ARGUMENTS_MAX = 3, NEGATION = 3, SIGN = 7 };

typedef struct {
    wg_typer_t typer;
    const char *at;
    unsigned depth;
} parser_t;

/* Longer symbols come before those that they begin with. */
static const struct infix {
    const char *symbol, *function;
    int precedence;
} INFIXES[] = {
    {"or", "or", 1}, {"||", "or", 1}, {"and", "and", 2}, {"&&", "and", 2}, {"==", "==", 4},
    {"!=", "!=", 4}, {"<=", "<=", 4}, {">=", ">=", 4},   {"<", "<", 4},    {">", ">", 4},
    {"+", "+", 5},   {"-", "-", 5},   {"*", "*", 6},     {"/", "/", 6},    {"%", "%", 6},
};

static const wg_expression_t *parse(parser_t *parser, int precedence);

static bool in_word(char letter)
{
    return isalnum((unsigned char)letter) || letter == '_' || letter == '.';
}

static bool sees(parser_t *parser, const char *symbol)
{
    parser->at += strspn(parser->at, " \t\r\n");
    /* A no-break space, as in pasted text, cannot be told from a plain one. */
    while (strncmp(parser->at, "\xc2\xa0", 2) == 0)
        parser->at += 2 + strspn(parser->at + 2, " \t\r\n");
    size_t size = strlen(symbol);
    return strncmp(parser->at, symbol, size) == 0 &&
           !(in_word(symbol[0]) && in_word(parser->at[size]));
}

static bool accept(parser_t *parser, const char *symbol)
{
    bool seen = sees(parser, symbol);
    if (seen)
        parser->at += strlen(symbol);
    return seen;
}

/* For what other languages and word processors write. */
static const char *remedy_at(const char *at)
{
    static const char *const REMEDIES[][2] = {
        {"=", "; compare with =="},
        {"^", "; for a power write pow(x, y)"},
        {"*)", "; write count alone to count every record"},
        {"*", "; for a power write pow(x, y)"},
        {"AND", "; write 'and' in lower case"},
        {"OR", "; write 'or' in lower case"},
        {"\u2018", "; use straight quotation marks"},
        {"\u201c", "; use straight quotation marks"},
    };
    for (size_t i = 0; i < WG_COUNT(REMEDIES); i++) {
        if (wg_text_begins(at, REMEDIES[i][0]))
            return REMEDIES[i][1];
    }
    return "";
}

static const wg_expression_t *expected(parser_t *parser, const char *what)
{
    if (!*parser->at)
        return wg_typer_fail(&parser->typer, "the expression ends where %s should follow", what);
    return wg_typer_fail(&parser->typer, "expected %s at '%.20s'%s", what, parser->at,
                         remedy_at(parser->at));
}

static const wg_expression_t *parse_number(parser_t *parser)
{
    const char *start = parser->at, *end = start;
    while (in_word(*end) || ((*end == '-' || *end == '+') && tolower(end[-1]) == 'e'))
        end++;
    parser->at = end;
    wg_bytes_t text = wg_bytes(start, (size_t)(end - start));
    static const wg_type_t TYPES[] = {WG_TYPE_I64, WG_TYPE_U64, WG_TYPE_F64};
    for (size_t i = 0; i < WG_COUNT(TYPES); i++) {
        wg_value_t value;
        if (wg_value_parse(TYPES[i], text, &value, NULL) == WG_OK)
            return wg_typer_constant(&parser->typer, TYPES[i], value);
    }
    return wg_typer_fail(&parser->typer, "'%.*s' is not a number", (int)WG_MIN(text.size, 40),
                         start);
}

static const wg_expression_t *parse_string(parser_t *parser)
{
    char quote = *parser->at++;
    char *text = wg_arena_alloc(parser->typer.arena, strlen(parser->at) + 1);
    size_t size = 0;
    for (; *parser->at != quote; parser->at++) {
        if (*parser->at == '\\' && (parser->at[1] == quote || parser->at[1] == '\\'))
            parser->at++;
        if (!*parser->at)
            return expected(parser, "a closing quote");
        text[size++] = *parser->at;
    }
    parser->at++;
    return wg_typer_constant(&parser->typer, WG_TYPE_STRING,
                             (wg_value_t){.bytes = wg_bytes(text, size)});
}

static const wg_expression_t *parse_word(parser_t *parser)
{
    char word[WORD_SIZE] = "";
    for (size_t size = 0; in_word(*parser->at); parser->at++) {
        if (size == sizeof word - 1)
            return wg_typer_fail(&parser->typer, "the name '%.20s...' is too long", word);
        word[size++] = *parser->at;
    }
    if (!accept(parser, "("))
        return wg_typer_name(&parser->typer, word);

    const wg_expression_t *arguments[ARGUMENTS_MAX];
    size_t count = 0;
    do {
        arguments[count++] = parse(parser, 0);
    } while (count < ARGUMENTS_MAX && accept(parser, ","));
    if (!accept(parser, ")"))
        return expected(parser, "')'");
    return wg_typer_call(&parser->typer, word, arguments, count);
}

static const wg_expression_t *parse_operand(parser_t *parser)
{
    if (accept(parser, "(")) {
        const wg_expression_t *inner = parse(parser, 0);
        return accept(parser, ")") ? inner : expected(parser, "')'");
    }
    if (accept(parser, "not") || accept(parser, "!"))
        return wg_typer_call(&parser->typer, "not",
                             (const wg_expression_t *[]){parse(parser, NEGATION)}, 1);
    if (accept(parser, "-")) {
        const wg_expression_t *operands[] = {
            wg_typer_constant(&parser->typer, WG_TYPE_I64, (wg_value_t){.i = -1}),
            parse(parser, SIGN)};
        return wg_typer_call(&parser->typer, "*", operands, 2);
    }
    if (*parser->at == '"' || *parser->at == '\'')
        return parse_string(parser);
    if (isdigit((unsigned char)*parser->at) || *parser->at == '.')
        return parse_number(parser);
    return in_word(*parser->at) ? parse_word(parser) : expected(parser, "a value");
}

static const struct infix *next_infix(parser_t *parser, int precedence)
{
    for (size_t i = 0; i < WG_COUNT(INFIXES); i++)
        if (sees(parser, INFIXES[i].symbol))
            return INFIXES[i].precedence > precedence ? &INFIXES[i] : NULL;
    return NULL;
}

static const wg_expression_t *parse(parser_t *parser, int precedence)
{
    if (parser->typer.status != WG_OK || parser->depth == WG_EXPRESSION_MAX_DEPTH)
        return wg_typer_fail(&parser->typer, "an expression nests at most %d deep",
                             WG_EXPRESSION_MAX_DEPTH);
    parser->depth++;
    const wg_expression_t *left = parse_operand(parser);
    for (const struct infix *infix; left && (infix = next_infix(parser, precedence));) {
        parser->at += strlen(infix->symbol);
        const wg_expression_t *operands[] = {left, parse(parser, infix->precedence)};
        left = wg_typer_call(&parser->typer, infix->function, operands, 2);
    }
    parser->depth--;
    return left;
}

wg_status_t wg_expression_compile(wg_arena_t *arena, const char *text,
                                  const wg_expression_spec_t *spec, const wg_expression_t **out,
                                  wg_error_t *error)
{
    if (strlen(text) > WG_EXPRESSION_MAX_BYTES)
        return wg_fail(error, WG_LIMIT, "an expression has at most %d bytes",
                       WG_EXPRESSION_MAX_BYTES);
    parser_t parser = {.typer = {arena, spec, error, WG_OK}, .at = text};
    *out = parse(&parser, 0);
    if (*parser.at)
        expected(&parser, "an operator");
    if (spec->type)
        *out = wg_typer_convert(&parser.typer, *out, spec->type);
    return parser.typer.status;
}
