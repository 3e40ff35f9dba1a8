<?php
// Laravel's queue component, with the jobs of tables.js. Usage: tables.php fill|work
foreach (["Database", "Queue", "Events"] as $part) {
    require_once "Illuminate/$part/autoload.php";
}

class Nap
{
    public function fire($job, $microseconds)
    {
        usleep($microseconds);
        $job->delete();
    }
}

$url = parse_url(getenv("DATABASE_URL"));
$database = new Illuminate\Database\Capsule\Manager();
$database->addConnection(["driver" => "pgsql", "host" => $url["host"], "port" => $url["port"], "database" => "shop", "username" => "root"]);
$container = $database->getContainer();
$queue = new Illuminate\Queue\DatabaseQueue($database->getConnection(), "jobs", "jobs", 90);
$queue->setContainer($container);

if ($argv[1] == "work") {
    $container->instance(Illuminate\Contracts\Events\Dispatcher::class, new Illuminate\Events\Dispatcher());
    while ($job = $queue->pop()) {
        $job->fire();
    }
} else {
    class_alias(Illuminate\Database\Capsule\Manager::class, "Schema");
    $container->instance("db", $database->getDatabaseManager());
    Illuminate\Support\Facades\Facade::setFacadeApplication($container);
    $stub = file_get_contents("Illuminate/Queue/Console/stubs/jobs.stub", true);
    eval("?>" . strtr($stub, ["{{tableClassName}}" => "Jobs", "{{table}}" => "jobs"]));
    (new CreateJobsTable())->up();
    foreach ([500000, 3600000000, 3600000000, 3600000000] as $microseconds) {
        $queue->push("Nap", $microseconds);
    }
    $queue->later(3600, "Nap", 0);
    $queue->later(3600, "Nap", 0);
    $queue->push("Nap", 0, "other");
}
