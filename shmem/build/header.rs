//! The C side: constants, prototypes and C11's generic macros.

use crate::table::{Constant, Context, Declaration, Function, Table};

/// `prefix` goes in front of every function's name.
pub fn fill(template: &str, table: &Table, prefix: &str) -> String {
    let sections = table.functions.chunk_by(|a, b| a.heading == b.heading).map(|functions| {
        let prototypes: String = functions.iter().map(|it| prototype(it, prefix)).collect();
        format!("\n/* {} */\n\n{prototypes}", functions[0].heading)
    });
    template
        .replace("@CONSTANTS@\n", &table.constants.iter().map(define).collect::<String>())
        .replace("@FUNCTIONS@", &sections.collect::<String>())
        .replace("@GENERICS@", &generics(table))
}

fn define(&Constant { name, c_type, value, has_old_name }: &Constant) -> String {
    let value = match c_type {
        "long" => format!("{value}L"),
        "shmem_ctx_t" | "shmem_team_t" => format!("(({c_type}){value})"),
        _ => value.into(),
    };
    let old = if has_old_name { format!("#define _{name} {name}\n") } else { String::new() };
    format!("#define {name} {value}\n{old}")
}

fn prototype(function: &Function, prefix: &str) -> String {
    let (type_name, element) = function.element.map_or(("", ""), |it| (it.name, it.c));
    let spell = |c_type: &str, name: &str| {
        format!("{} {name}", c_type.replace('T', element)).replace("* ", "*")
    };
    let spell_parameter = |it: Declaration| spell(it.c_type, &it.name);
    let mut list: Vec<_> = function.all_parameters().map(spell_parameter).collect();
    list.extend(function.is_variadic.then(|| "...".into()));
    let list = if list.is_empty() { "void".into() } else { list.join(", ") };
    let head = spell(function.head.c_type, &format!("{prefix}{}", function.head.name));
    if !function.is_written_in_c() {
        let attribute = if function.exits { " __attribute__((__noreturn__))" } else { "" };
        return format!("{head}({list}){attribute};\n");
    }
    let context = if function.context == Context::Default { "SHMEM_CTX_DEFAULT" } else { "ctx" };
    let body = (function.body.replace('@', type_name))
        .replace(" T ", &format!(" {element} "))
        .replace("shmem_", &format!("{prefix}shmem_"))
        .replace("CONTEXT", context);
    format!("static __inline__ {head}({list})\n{body}\n")
}

fn generics(table: &Table) -> String {
    let mut families = Vec::<(&str, Vec<&Function>)>::new();
    for function in &table.functions {
        let Some(name) = &function.generic else { continue };
        match families.iter_mut().find(|family| family.0 == name) {
            Some(family) => family.1.push(function),
            None => families.push((name, vec![function])),
        }
    }
    families.iter().map(|(name, functions)| generic(name, functions)).collect()
}

fn generic(name: &str, functions: &[&Function]) -> String {
    const FIRST: &str = "FERRY_SHMEM_FIRST(__VA_ARGS__, 0)";
    const SECOND: &str = "FERRY_SHMEM_SECOND(__VA_ARGS__, 0)";
    let with = |context| choices(functions.iter().copied().filter(|it| it.context == context));
    let takes_context = functions.iter().any(|it| it.context == Context::FirstArgument);
    let selection = match (takes_context, functions[0].parameters[0].c_type) {
        (false, "shmem_team_t") => format!("{SECOND}, {}", with(Context::None)),
        (false, _) => format!("{FIRST}, {}", with(functions[0].context)),
        _ => format!(
            "{FIRST}, \\\n  shmem_ctx_t: _Generic({SECOND}, {}), {}",
            with(Context::FirstArgument),
            with(Context::Default)
        ),
    };
    format!("\n#define {name}(...) _Generic({selection})(__VA_ARGS__)\n")
}

/// One for each type that C tells apart.
fn choices<'a>(functions: impl Iterator<Item = &'a Function>) -> String {
    let (mut seen, mut text) = (Vec::new(), String::new());
    for function in functions {
        let element = function.element.expect("a generic function has a set");
        if seen.contains(&element.identity) {
            continue;
        }
        seen.push(element.identity);
        let (c_type, name) = (element.c, &function.head.name);
        text += &format!("\\\n    {c_type} *: {name}, ");
        if function.parameters[0].c_type == "const T *" {
            text += &format!("const {c_type} *: {name}, ");
        }
    }
    text + "\\\n    default: ferry_shmem_unsupported_type"
}
