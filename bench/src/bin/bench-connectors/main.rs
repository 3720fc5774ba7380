//! The jobs that need SQL or Kafka. They have their own binary, so that the memory of the others counts neither.

mod orders;
mod sql;

#[derive(clap::Parser)]
enum Job {
    Sql(sql::Args),
    Orders(orders::Args),
}

fn main() -> std::process::ExitCode {
    riffle::run(|env, job| {
        match job {
            Job::Sql(args) => sql::build(env, args)?,
            Job::Orders(args) => orders::build(env, args),
        }
        Ok(())
    })
}
