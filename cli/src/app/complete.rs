//! Answers kubectl, which asks a program named `kubectl_complete-flaregate` how to complete the plugin's words.

use std::ffi::OsString;
use std::path::Path;

use clap::{Arg, Command, ValueHint};

const LINK: &str = "kubectl_complete-flaregate";
// The last line of an answer tells the shell whether to offer file names.
const WITH_FILES: &str = ":0\n";
const WITHOUT_FILES: &str = ":4\n";

/// The words so far, if the program was started under the name that kubectl asks.
pub fn request(words: &[OsString]) -> Option<Vec<String>> {
    let (program, typed) = words.split_first()?;
    (Path::new(program).file_name()? == LINK)
        .then(|| typed.iter().map(|it| it.to_string_lossy().into_owned()).collect())
}

/// The last of `typed` is the word to complete.
pub fn answer(mut root: Command, typed: &[String]) -> String {
    root.build();
    let (partial, before) = typed.split_last().map_or(("", typed), |(last, before)| (last, before));
    let (mut command, mut awaited) = (&root, None::<&Arg>);
    for word in before {
        if awaited.take().is_none() {
            awaited = command.get_opts().find(|flag| spellings(flag).any(|spelling| spelling == *word));
            command = command.find_subcommand(word).unwrap_or(command);
        }
    }
    let value = awaited.or(command.get_positionals().next().filter(|_| !partial.starts_with('-')));
    let help = |text: Option<&clap::builder::StyledStr>| text.map(ToString::to_string).unwrap_or_default();
    let candidates: Vec<(String, String)> = match value {
        Some(value) if value.get_value_hint() == ValueHint::AnyPath => return WITH_FILES.to_owned(),
        Some(value) => {
            value.get_possible_values().iter().map(|it| (it.get_name().to_owned(), help(it.get_help()))).collect()
        }
        None if partial.starts_with('-') => {
            let flags = command.get_arguments();
            flags.filter_map(|flag| Some((format!("--{}", flag.get_long()?), help(flag.get_help())))).collect()
        }
        None => command.get_subcommands().map(|it| (it.get_name().to_owned(), help(it.get_about()))).collect(),
    };
    let fitting = candidates.into_iter().filter(|(word, _)| word.starts_with(partial));
    fitting.map(|(word, help)| format!("{word}\t{help}\n")).collect::<String>() + WITHOUT_FILES
}

fn spellings(flag: &Arg) -> impl Iterator<Item = String> {
    flag.get_long().map(|long| format!("--{long}")).into_iter().chain(flag.get_short().map(|short| format!("-{short}")))
}
