//! Which CEL expressions are accepted, and what they make of a review.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use cel_interpreter::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, operators};
use cel_interpreter::{Context, DeclarationError, Env, Value, extensions};
use serde_json::Value as Json;

use super::budget::{self, LINEAR, QUADRATIC};

const MAX_BYTES: usize = 4096;
const MAX_DEPTH: usize = 100;
/// The parser and the interpreter recurse, and a stack overflow would abort the process. Untouched pages cost nothing.
const STACK_BYTES: usize = 64 << 20;

const VARIABLES: [&str; 5] = ["object", "oldObject", "request", "namespaceObject", "hostnames"];
const NAMESPACES: [&str; 4] = ["lists", "math", "optional", "strings"];
const QUADRATIC_FUNCTIONS: [&str; 7] = ["distinct", "indexOf", "join", "lastIndexOf", "matches", "replace", "split"];
/// A short argument makes these build a large value.
const UNBOUNDED_FUNCTIONS: [&str; 2] = ["format", "lists.range"];
/// These only choose among their operands, and the interpreter recognises its macros by their shape.
const FREE_OPERATORS: [&str; 6] = [
    operators::CONDITIONAL,
    operators::LOGICAL_AND,
    operators::LOGICAL_OR,
    operators::INDEX,
    operators::OPT_INDEX,
    operators::OPT_SELECT,
];

pub(crate) fn environment() -> Result<Arc<Env>, DeclarationError> {
    let mut env = Env::stdlib();
    for extension in [extensions::strings, extensions::lists, extensions::math, budget::extension] {
        env.add_extension(extension)?;
    }
    Ok(Arc::new(env))
}

/// Runs `work` where neither deep recursion nor a panic in the interpreter can harm the process.
pub(crate) fn isolated<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T, String> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().name("cel".to_owned()).stack_size(STACK_BYTES);
        let thread = thread.spawn_scoped(scope, work).map_err(|error| format!("no thread to run CEL on: {error}"))?;
        thread.join().map_err(|_| "the CEL interpreter failed".to_owned())
    })
}

/// A checked expression whose work is bounded.
pub(crate) struct Expression(IdedExpr);

impl Expression {
    pub(crate) fn compile(source: &str, env: &Arc<Env>) -> Result<Self, String> {
        if source.len() > MAX_BYTES {
            return Err(format!("it is {} bytes long, and may be at most {MAX_BYTES}", source.len()));
        }
        isolated(|| {
            let program = env.compile(source).map_err(|faults| match faults.errors.first() {
                Some(fault) => format!("line {}, column {}: {}", fault.pos.0, fault.pos.1, fault.msg),
                None => faults.to_string(),
            })?;
            let mut tree = program.expression().clone();
            Rewriter { env, scope: VARIABLES.map(str::to_owned).into() }.visit(&mut tree, 0)?;
            Ok(Self(tree))
        })?
    }

    /// Must be called from within [`isolated`].
    pub(crate) fn evaluate(&self, context: &Context, deadline: Instant) -> Result<bool, String> {
        match budget::within(deadline, || context.resolve(&self.0)) {
            Some(Ok(Value::Bool(holds))) => Ok(holds),
            Some(Ok(other)) => Err(format!("its result is of type {}, not bool", other.type_of())),
            Some(Err(error)) => Err(error.to_string().chars().take(200).collect()),
            None => Err("it takes too much work".to_owned()),
        }
    }
}

/// Refuses unknown names, and passes operands through the budget.
struct Rewriter<'a> {
    env: &'a Arc<Env>,
    scope: Vec<String>,
}

impl Rewriter<'_> {
    fn visit(&mut self, node: &mut IdedExpr, depth: usize) -> Result<(), String> {
        if depth > MAX_DEPTH {
            return Err(format!("it nests more than {MAX_DEPTH} levels deep"));
        }
        let depth = depth + 1;
        match &mut node.expr {
            Expr::Literal(_) => Ok(()),
            Expr::Ident(name) if self.scope.contains(name) || self.env.types().find_type(name).is_some() => Ok(()),
            Expr::Ident(name) => Err(format!("{name} is not a variable; there are {}", VARIABLES.join(", "))),
            Expr::Select(select) => self.visit(&mut select.operand, depth),
            Expr::Call(call) => self.visit_call(call, depth),
            Expr::List(list) => list.elements.iter_mut().try_for_each(|item| self.charge(item, LINEAR, depth)),
            Expr::Map(map) => map.entries.iter_mut().try_for_each(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => {
                    self.charge(&mut entry.key, LINEAR, depth)?;
                    self.charge(&mut entry.value, LINEAR, depth)
                }
                EntryExpr::StructField(field) => self.charge(&mut field.value, LINEAR, depth),
            }),
            Expr::Comprehension(fold) => {
                self.charge(&mut fold.iter_range, LINEAR, depth)?;
                self.charge(&mut fold.accu_init, LINEAR, depth)?;
                let outer = self.scope.len();
                self.scope.extend([&fold.iter_var, &fold.accu_var].into_iter().chain(&fold.iter_var2).cloned());
                self.charge(&mut fold.loop_cond, LINEAR, depth)?;
                self.visit(&mut fold.loop_step, depth)?;
                self.visit(&mut fold.result, depth)?;
                self.scope.truncate(outer);
                Ok(())
            }
            Expr::Struct(_) | Expr::Unspecified => Err("message types are not available; use a map".to_owned()),
        }
    }

    fn visit_call(&mut self, call: &mut CallExpr, depth: usize) -> Result<(), String> {
        let (name, receiver) = match call.target.as_deref_mut() {
            Some(IdedExpr { expr: Expr::Ident(prefix), .. })
                if NAMESPACES.contains(&prefix.as_str()) && !self.scope.contains(prefix) =>
            {
                (format!("{prefix}.{}", call.func_name), None)
            }
            receiver => (call.func_name.clone(), receiver),
        };
        let name = name.as_str();
        if UNBOUNDED_FUNCTIONS.contains(&name) || !self.is_function(name) {
            return Err(format!("the function {name} is not available"));
        }
        let meter = if QUADRATIC_FUNCTIONS.contains(&name) { QUADRATIC } else { LINEAR };
        for operand in receiver.into_iter().chain(&mut call.args) {
            if FREE_OPERATORS.contains(&name) {
                self.visit(operand, depth)?;
            } else {
                self.charge(operand, meter, depth)?;
            }
        }
        Ok(())
    }

    fn is_function(&self, name: &str) -> bool {
        let is_operator = !name.starts_with(|first: char| first.is_ascii_alphabetic());
        // An environment cannot be asked what it declares, but it refuses a second declaration.
        is_operator || Context::with_env(self.env.clone()).add_function(name, || true).is_err()
    }

    fn charge(&mut self, operand: &mut IdedExpr, meter: &str, depth: usize) -> Result<(), String> {
        self.visit(operand, depth)?;
        // The elements of a list were just charged, and so was everything that a macro has accumulated.
        let is_paid = match &operand.expr {
            Expr::List(_) => meter == LINEAR,
            Expr::Ident(name) => name.starts_with('@'),
            _ => false,
        };
        if !is_paid {
            let args = vec![std::mem::take(operand)];
            operand.expr = Expr::Call(CallExpr { func_name: meter.to_owned(), target: None, args });
        }
        Ok(())
    }
}

/// Converts by hand, as serde would make every whole number a `uint`, to which an `int` cannot be added.
pub(crate) fn to_cel(json: &Json) -> Value {
    match json {
        Json::Null => Value::Null,
        Json::Bool(value) => Value::Bool(*value),
        Json::Number(number) => {
            number.as_i64().map(Value::Int).or(number.as_f64().map(Value::Float)).unwrap_or(Value::Null)
        }
        Json::String(text) => text.clone().into(),
        Json::Array(items) => items.iter().map(to_cel).collect::<Vec<_>>().into(),
        Json::Object(fields) => {
            fields.iter().map(|(name, field)| (name.clone(), to_cel(field))).collect::<HashMap<_, _>>().into()
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    fn run(source: &str) -> Result<bool, String> {
        let env = environment().unwrap();
        let expression = Expression::compile(source, &env)?;
        let object = json!({"n": 3, "names": ["b", "a"], "many": vec![1; 1000], "text": "x".repeat(10_000)});
        isolated(|| {
            let mut context = Context::with_env(env);
            context.add_variable_from_value("object", to_cel(&object));
            // So far off that only the budget can stop an expression.
            expression.evaluate(&context, Instant::now() + std::time::Duration::from_secs(3600))
        })?
    }

    #[test]
    fn the_budget_leaves_the_meaning_of_an_expression_alone() {
        for source in [
            "object.n + 1 == 4",
            "has(object.n) && !has(object.missing)",
            "object.missing || true",
            "object.?missing.orValue('d') == 'd' && object[?'n'].hasValue()",
            "object.?missing.or(optional.of(1)).optMap(n, n + 1).value() == 2",
            "object.names.map(name, name.upperAscii()).sort() == ['A', 'B']",
            "object.names.sortBy(name, name).join(',') == 'a,b'",
            "object.many.filter(n, n > 0).size() == 1000",
            "object.names.exists_one(name, name.matches('^a$'))",
            "[0, 1].exists(n, 1 / n == 1)",
            "math.greatest(1, object.n) == 3 && strings.quote('a') == '\"a\"'",
            "type(object.n) == int && 'a' in {'a': 1}",
            "duration('1h') > duration('1m')",
        ] {
            assert_eq!(run(source), Ok(true), "{source}");
        }
    }

    #[test]
    fn runaway_expressions_are_stopped() {
        let doubling = format!("[object.text]{}.size() > 0", ".map(s, s + s)".repeat(40));
        for source in [
            "object.many.all(a, object.many.all(b, object.many.all(c, object.many.all(d, true))))",
            "object.many.exists(a, object.many.exists(b, object.many.exists(c, false))) || true",
            "object.many.map(a, object.many.map(b, object.many)).size() > 0",
            "object.text.replace('', object.text).size() > 0",
            &doubling,
        ] {
            assert_eq!(run(source), Err("it takes too much work".to_owned()), "{source}");
        }
    }

    #[test]
    fn what_cannot_run_is_refused_when_compiled() {
        let env = environment().unwrap();
        for (source, reason) in [
            ("1 +", "line 1, column 4"),
            ("objet.spec == 1", "objet is not a variable"),
            ("[1].all(n, true) && n == 1", "n is not a variable"),
            ("'a'.endswith('a')", "the function endswith is not available"),
            ("lists.range(1000000).size() > 0", "the function lists.range is not available"),
            ("Foo{a: 1}", "message types"),
            (&"1".repeat(5000), "at most 4096"),
            (&format!("{}1{}", "(".repeat(2000), ")".repeat(2000)), ""),
            (&format!("{}1", "1+".repeat(2000)), ""),
            (&format!("object{}", ".a".repeat(2000)), ""),
        ] {
            let error = Expression::compile(source, &env).err().unwrap();
            assert!(error.contains(reason), "{source}: {error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(7), ..ProptestConfig::default() })]

        #[test]
        fn no_text_breaks_the_interpreter(source in r"(object|\.n|\.names|\.all\(x,|x|[()\[\]{}?:+!']|1|&&| in ){0,10}") {
            prop_assert_ne!(run(&source), Err("the CEL interpreter failed".to_owned()));
        }
    }
}
