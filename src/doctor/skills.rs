//! The skills that each host would come across. Some hosts drop a malformed one without a word.

use anyhow::Result;

use super::{Diagnoses, Health};
use doublecheck_core::types::LintCode;
use doublecheck_gate::project::Project;
use doublecheck_gate::skills::{self, Condition, FoundSkill, SkillFolder};

pub fn examine(diagnoses: &mut Diagnoses, project: &Project) {
    for skill_folder in SkillFolder::all(&project.root, &project.env) {
        if let Err(error) =
            skill_folder.and_then(|skill_folder| visit(diagnoses, &skill_folder, project))
        {
            diagnoses.note("skills", Health::Warning, Err(error), "mend that");
        }
    }
}

fn visit(diagnoses: &mut Diagnoses, skill_folder: &SkillFolder, project: &Project) -> Result<()> {
    let (subject, host) = match skill_folder.is_claudes {
        true => ("claude skills", " --host claude"),
        false => ("codex and dsh skills", ""),
    };
    let user = if skill_folder.is_users { " --user" } else { "" };
    let install = |rest: &str| format!("`doublecheck skill install{rest}{host}{user}`");
    let (label, all) = (&skill_folder.label, skill_folder.list()?);
    let names = |wanted: &dyn Fn(&FoundSkill) -> bool| {
        let names = all.iter().filter(|it| wanted(it)).map(|it| &*it.name);
        names.collect::<Vec<_>>()
    };
    if !all.is_empty() {
        let detail = format!("{label} has {}", names(&|_| true).join(", "));
        diagnoses.add(subject, Health::Ok, detail, "");
    } else if !skill_folder.is_users {
        let fix = format!("run {}", install(""));
        diagnoses.add(subject, Health::Unused, format!("none in {label}"), &fix);
    }
    let missing = skill_folder.missing()?;
    let faults = [
        (names(&|it| it.condition == Condition::Stale), "stale", ""),
        (missing.iter().map(|it| &**it).collect(), "missing", ""),
        (
            names(&|it| it.condition == Condition::Edited),
            "edited, and so never updated",
            " --force",
        ),
    ];
    for (names, state, flag) in faults.iter().filter(|(names, ..)| !names.is_empty()) {
        let detail = format!("in {label}, {state}: {}", names.join(", "));
        let command = install(&format!(" {}{flag}", names.join(" ")));
        let fix = format!("for the bundled text, run {command}");
        diagnoses.add(subject, Health::Warning, detail, &fix);
    }
    for found in &all {
        lint(diagnoses, subject, skill_folder, found, project);
    }
    Ok(())
}

fn lint(
    diagnoses: &mut Diagnoses,
    subject: &str,
    skill_folder: &SkillFolder,
    found: &FoundSkill,
    project: &Project,
) {
    // What else is in the user's home has no bearing on this project.
    let worst = match found.condition {
        Condition::Own if skill_folder.is_users => Health::Warning,
        _ => Health::Problem,
    };
    let bytes = match skill_folder.read(found) {
        Ok(bytes) => bytes,
        Err(error) => {
            // A host follows a link that we do not.
            let is_there = skill_folder.path.join(&found.file).is_file();
            let health = if is_there { Health::Warning } else { worst };
            diagnoses.note(
                subject,
                health,
                Err(error),
                "replace the link with a copy of what it points to",
            );
            return;
        }
    };
    for problem in skills::problems(&found.file, &bytes, &project.policy) {
        let code = problem.code;
        // claude loads a skill whatever its header is.
        let still_loads =
            skill_folder.is_claudes || matches!(code, LintCode::NameMismatch | LintCode::SizeOver);
        let (label, file, line) = (&skill_folder.label, &found.file, problem.line);
        diagnoses.add(
            subject,
            if still_loads { Health::Warning } else { worst },
            format!("{label}/{file}:{line}: {code}"),
            &problem.message,
        );
    }
}
