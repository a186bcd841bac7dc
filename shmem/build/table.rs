//! Reads the table, whose head explains its format, and spells out every function.

use std::collections::HashMap;

#[derive(Clone, Copy)]
pub struct Type {
    pub name: &'static str,
    pub c: &'static str,
    pub rust: &'static str,
    /// The name of the type that C takes it for.
    pub identity: &'static str,
}

pub struct Constant {
    pub name: &'static str,
    pub c_type: &'static str,
    pub value: &'static str,
    pub has_old_name: bool,
}

/// A name with its C type, in which `T` is still a placeholder.
#[derive(Clone)]
pub struct Declaration {
    pub c_type: &'static str,
    pub name: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Context {
    None,
    Default,
    FirstArgument,
}

pub struct Function {
    pub heading: &'static str,
    /// Its name and its result.
    pub head: Declaration,
    /// Without the context.
    pub parameters: Vec<Declaration>,
    pub is_variadic: bool,
    pub exits: bool,
    pub context: Context,
    pub element: Option<Type>,
    /// The C11 macro that can stand for it.
    pub generic: Option<String>,
    pub body: &'static str,
}

#[derive(Default)]
pub struct Table {
    pub constants: Vec<Constant>,
    pub functions: Vec<Function>,
    /// Each type is a set too.
    sets: HashMap<&'static str, Vec<Type>>,
}

impl Declaration {
    fn parse(text: &'static str) -> Self {
        let (c_type, name) = text.split_at(text.rfind([' ', '*']).expect(text) + 1);
        Self { c_type: c_type.trim(), name: name.into() }
    }
}

impl Table {
    pub fn parse(text: &'static str) -> Self {
        let (mut table, mut heading) = (Self::default(), "");
        for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
            match line.split('|').map(str::trim).collect::<Vec<_>>()[..] {
                [text] if text.starts_with("= ") => heading = &text[2..],
                ["type", name, c, rust, ref identity @ ..] => {
                    let identity = identity.first().unwrap_or(&name);
                    table.sets.insert(name, vec![Type { name, c, rust, identity }]);
                }
                ["set", name, members] => drop(table.sets.insert(name, table.union(members))),
                ["const", name, c_type, value, ref old @ ..] => {
                    let has_old_name = old == ["old"];
                    table.constants.push(Constant { name, c_type, value, has_old_name });
                }
                [set, flags, prototype, body] => table.add(heading, set, flags, prototype, body),
                _ => panic!("cannot read this line of the table: {line}"),
            }
        }
        table
    }

    fn union(&self, members: &str) -> Vec<Type> {
        let mut types = Vec::<Type>::new();
        for member in members.split_whitespace() {
            match member.strip_prefix('-') {
                Some(name) => types.retain(|it| it.name != name),
                None => types.extend(self.sets.get(member).expect(member)),
            }
        }
        types
    }

    fn add(
        &mut self,
        heading: &'static str,
        set: &str,
        flags: &str,
        prototype: &'static str,
        body: &'static str,
    ) {
        let (head, list) = prototype.trim_end_matches(')').split_once('(').expect(prototype);
        let head = Declaration::parse(head);
        let parameters = list.split(", ").filter(|text| !matches!(*text, "void" | "..."));
        let parameters: Vec<_> = parameters.map(Declaration::parse).collect();
        let elements = match set {
            "" => vec![None],
            _ => self.union(set).into_iter().map(Some).collect(),
        };
        let contexts: &[_] = match flags.contains("ctx") {
            true => &[Context::Default, Context::FirstArgument],
            false if flags.contains("default") => &[Context::Default],
            false => &[Context::None],
        };
        for &context in contexts {
            for &element in &elements {
                let mut name = head.name.replace('@', element.map_or("", |it| it.name));
                if context == Context::FirstArgument {
                    name = name.replacen("shmem_", "shmem_ctx_", 1);
                }
                self.functions.push(Function {
                    heading,
                    head: Declaration { name, ..head },
                    parameters: parameters.clone(),
                    is_variadic: list.ends_with("..."),
                    exits: flags.contains("exits"),
                    context,
                    element,
                    generic: flags.contains("generic").then(|| head.name.replace("_@", "")),
                    body,
                });
            }
        }
    }
}

impl Function {
    pub fn is_written_in_c(&self) -> bool {
        self.body.starts_with('{')
    }

    pub fn all_parameters(&self) -> impl Iterator<Item = Declaration> {
        let context = Declaration { c_type: "shmem_ctx_t", name: "ctx".into() };
        let context = (self.context == Context::FirstArgument).then_some(context);
        context.into_iter().chain(self.parameters.iter().cloned())
    }
}
