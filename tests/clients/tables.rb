# Delayed Job, with the jobs of tables.js. Usage: tables.rb fill|work
require "active_record"
require "active_support/all"
require "erb"
require "delayed_job_active_record"

ActiveRecord::Base.establish_connection(ENV.fetch("DATABASE_URL"))

Nap = Struct.new(:seconds) do
  def perform = sleep(seconds)
end

if ARGV[0] == "work"
  Delayed::Worker.new(queues: ["jobs"]).start
else
  migration_version = "[6.1]"
  migration = Gem.find_files("generators/delayed_job/templates/migration.rb").first
  eval(ERB.new(File.read(migration)).result(binding))
  CreateDelayedJobs.migrate(:up)
  [0.5, 3600, 3600, 3600].each { |seconds| Delayed::Job.enqueue(Nap.new(seconds), queue: "jobs") }
  2.times { Delayed::Job.enqueue(Nap.new(0), queue: "jobs", run_at: 1.hour.from_now) }
  Delayed::Job.enqueue(Nap.new(0), queue: "other")
end
